#include "target/inference.h"

#define REGION_ALIGNMENT_BYTES 512
/* The placement, which chooses all other addresses, works in this span.
 * Real drivers stay out of it. */
#define PLACEMENT_BOTTOM (UINT64_C(1) << 44)
#define PLACEMENT_TOP (UINT64_C(1) << 46)

void rig_inference_start(rig_inference *inference, const rig_device_setup *setup) {
    *inference = (rig_inference){0};
    const rig_recording *recording = setup->trace ? &setup->trace->recording : NULL;
    if (!recording || recording->starts_late || recording->calls.count ||
        !recording->addresses.count)
        return;
    if (rig_first_fit_give(&inference->outside, 1, PLACEMENT_BOTTOM) &&
        rig_first_fit_give(&inference->outside, PLACEMENT_TOP, RIG_MAX_BYTES)) {
        inference->next = recording->addresses.items;
        inference->end = inference->next + recording->addresses.count;
    }
}

void rig_inference_stop(rig_inference *inference) {
    rig_first_fit_clear(&inference->outside);
    *inference = (rig_inference){0};
}

bool rig_inference_follow(rig_inference *inference, rig_call *call) {
    if (!inference->next || call->kind != RIG_CALL_ACQUIRE)
        return false;
    while (inference->next < inference->end &&
           !rig_first_fit_holds(&inference->outside, *inference->next))
        inference->next++;
    if (inference->next < inference->end && *inference->next % REGION_ALIGNMENT_BYTES == 0 &&
        rig_first_fit_take_at(&inference->outside, *inference->next, call->bytes)) {
        call->address = *inference->next;
        return true;
    }
    rig_inference_stop(inference);
    return false;
}
