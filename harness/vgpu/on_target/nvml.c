/* What PyTorch asks of NVML as it words an error or looks for a fabric: a GPU with no links, that
 * no process uses. */
#include "vgpu/vgpu.h"

enum { NVML_NOT_SUPPORTED = 3 };

VGPU_CALL(nvmlInit_v2, void) {
    return VGPU_OK;
}

VGPU_CALL(nvmlDeviceGetHandleByPciBusId_v2, const char *bus, void **device) {
    *device = NULL;
    return VGPU_OK;
}

VGPU_CALL(nvmlDeviceGetComputeRunningProcesses, void *device, unsigned *count) {
    *count = 0;
    return VGPU_OK;
}

/* The caller has set the answer to say that there is no fabric. */
VGPU_CALL(nvmlDeviceGetGpuFabricInfoV, void) {
    return VGPU_OK;
}

#define UNSUPPORTED(name)                                                                          \
    VGPU_CALL(name, void) {                                                                        \
        return NVML_NOT_SUPPORTED;                                                                 \
    }

UNSUPPORTED(nvmlDeviceGetNvLinkRemoteDeviceType)
UNSUPPORTED(nvmlDeviceGetNvLinkRemotePciInfo_v2)
UNSUPPORTED(nvmlSystemGetCudaDriverVersion_v2)
