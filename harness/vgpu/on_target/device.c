/* The one device, and how its calls are found. */
#include "vgpu/on_target/on_target.h"

#include <dlfcn.h>
#include <stdio.h>

enum { CUDA_VERSION = 13020 };

rig_target *vgpu_target;
uint64_t vgpu_total_bytes;

void allocrig_vgpu_attach(rig_target *target) {
    if (vgpu_target) {
        vgpu_drop_fences();
        vgpu_drop_regions();
    }
    vgpu_target = target;
    if (target && !vgpu_total_bytes)
        vgpu_total_bytes = target->device_bytes;
}

/* Only the runtime's calls go through vgpu_error here. */
const char *vgpu_current_call(void) {
    return "cuda";
}

/* Defines a call that always gives the same number. */
#define ANSWER(name, value)                                                                        \
    VGPU_CALL(name, int *answer) {                                                                 \
        *answer = (value);                                                                         \
        return VGPU_OK;                                                                            \
    }

ANSWER(cudaGetDeviceCount, 1)
ANSWER(cudaGetDevice, 0)
ANSWER(cuDeviceGet, 0)
ANSWER(cudaDriverGetVersion, CUDA_VERSION)
/* The device has none of the features that an allocator asks about, such as fabric handles. */
ANSWER(cuDeviceGetAttribute, 0)
ANSWER(cudaDeviceCanAccessPeer, 0)

VGPU_CALL(cudaSetDevice, int number) {
    return number ? vgpu_error(VGPU_INVALID_DEVICE) : VGPU_OK;
}

static int describe(vgpu_properties *properties, size_t bytes) {
    memset(properties, 0, bytes);
    snprintf(properties->name, sizeof properties->name, "allocrig sim");
    properties->total_bytes = vgpu_total_bytes;
    return VGPU_OK;
}

VGPU_CALL(cudaGetDeviceProperties_v2, vgpu_properties *properties) {
    return describe(properties, VGPU_PROPERTIES_12_BYTES);
}

VGPU_CALL(cudaGetDeviceProperties, vgpu_properties *properties) {
    return describe(properties, VGPU_PROPERTIES_13_BYTES);
}

static int unsupported(void) {
    return VGPU_NOT_SUPPORTED;
}

/* PyTorch insists on finding these, and a replay never calls them. */
#define UNSUPPORTED(name)                                                                          \
    VGPU_CALL(name, void) {                                                                        \
        return unsupported();                                                                      \
    }

UNSUPPORTED(cuMemExportToShareableHandle)
UNSUPPORTED(cuMemImportFromShareableHandle)
UNSUPPORTED(cuMemsetD32Async)
UNSUPPORTED(cuStreamWriteValue32)

static int find_call(const char *name, void **call, int *outcome) {
    *call = dlsym(RTLD_DEFAULT, name);
    if (!*call)
        *call = unsupported;
    if (outcome)
        *outcome = 0;
    return VGPU_OK;
}

VGPU_CALL(cudaGetDriverEntryPoint, const char *name, void **call, uint64_t flags, int *outcome) {
    return find_call(name, call, outcome);
}

VGPU_CALL(cudaGetDriverEntryPointByVersion, const char *name, void **call, unsigned version,
          uint64_t flags, int *outcome) {
    return find_call(name, call, outcome);
}
