#include "order.h"

void rig_order_streams(rig_target *target, rig_stream earlier, rig_stream later) {
    rig_fence *fence = target->record_fence(target, earlier);
    target->join_fence(target, fence, later);
    target->destroy_fence(target, fence);
}
