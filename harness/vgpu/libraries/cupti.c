/* CUPTI, so that a profiler runs. No kernel does, so there is never a record or a callback. */
#include "vgpu/unknown_calls.h"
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

/* The real call starts the driver. The libraries of CUDA 12 and 13 are numbered differently. */
VGPU_CALL(cuptiGetVersion, uint32_t *version) {
    enum { OF_CUDA_12_8 = 26, OF_CUDA_13_0 = 130001 };
    *version = vgpu_real_function("libcupti.so.13", __func__) ? OF_CUDA_13_0 : OF_CUDA_12_8;
    return VGPU_OK;
}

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
