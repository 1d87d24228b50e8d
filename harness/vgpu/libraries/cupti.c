/* CUPTI, so that a profiler runs. No kernel does, so there is never a record or a callback. */
#include "vgpu/vgpu.h"

#define ACCEPTED(name) VGPU_FORWARD(cupti##name, VGPU_OK, void)

ACCEPTED(ActivityDisable)
ACCEPTED(ActivityEnable)
ACCEPTED(ActivityEnableCudaEventDeviceTimestamps)
ACCEPTED(ActivityEnableDriverApi)
ACCEPTED(ActivityEnableRuntimeApi)
ACCEPTED(ActivityFlushAll)
ACCEPTED(ActivityPushExternalCorrelationId)
ACCEPTED(ActivityRegisterCallbacks)
ACCEPTED(ActivityRegisterTimestampCallback)
ACCEPTED(ActivitySetAttribute)
ACCEPTED(EnableCallback)
ACCEPTED(EnableDomain)
ACCEPTED(Finalize)
ACCEPTED(Unsubscribe)

VGPU_CALL(cuptiSubscribe, void **subscriber) {
    static char only;
    *subscriber = &only;
    return VGPU_OK;
}

VGPU_CALL(cuptiActivityPopExternalCorrelationId, int kind, uint64_t *last) {
    if (last)
        *last = 0;
    return VGPU_OK;
}
