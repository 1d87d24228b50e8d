/* NVML. It sees every installed GPU, and works before CUDA has started and after a fork. */
#include "vgpu/context.h"

#include <stdio.h>
#include <unistd.h>

enum { INVALID_ARGUMENT = 2, NOT_SUPPORTED = 3, INSUFFICIENT_SIZE = 7 };

/* A GPU's handle is its place plus one. */
typedef uintptr_t handle;

static int check(handle gpu) {
    return gpu >= 1 && gpu <= (handle)vgpu_machine()->installed_gpus ? VGPU_OK : INVALID_ARGUMENT;
}

static int find(handle *gpu, unsigned long place) {
    *gpu = place + 1;
    return check(*gpu);
}

static int give_text(char *text, unsigned room, const char *value) {
    return (unsigned)snprintf(text, room, "%s", value) < room ? VGPU_OK : INSUFFICIENT_SIZE;
}

/* Only this process uses the GPU. */
static uint64_t used_bytes(handle gpu) {
    for (int i = 0; i < vgpu_device_count(); i++) {
        const vgpu_device *device = vgpu_device_at(i);
        if ((handle)device->place + 1 == gpu && device->users)
            return MIN(vgpu_machine()->overhead_bytes + device->used_bytes,
                       vgpu_machine()->total_bytes);
    }
    return 0;
}

VGPU_CALL(nvmlDeviceGetMemoryInfo, handle gpu, uint64_t *total_free_used) {
    VGPU_ENTER(VGPU_NEEDS_NOTHING);
    total_free_used[0] = vgpu_machine()->total_bytes;
    total_free_used[2] = used_bytes(gpu);
    total_free_used[1] = total_free_used[0] - total_free_used[2];
    return check(gpu);
}

/* Each version of nvmlProcessInfo_t starts with these. */
typedef struct {
    unsigned id;
    uint64_t used_bytes;
} process;

VGPU_CALL(nvmlDeviceGetComputeRunningProcesses, handle gpu, unsigned *count, process *processes) {
    VGPU_ENTER(VGPU_NEEDS_NOTHING);
    unsigned room = *count;
    *count = used_bytes(gpu) > 0;
    if (*count > room)
        return INSUFFICIENT_SIZE;
    if (*count)
        *processes = (process){(unsigned)getpid(), used_bytes(gpu)};
    return check(gpu);
}

VGPU_CALL(nvmlDeviceGetUUID, handle gpu, char *text, unsigned room) {
    unsigned char uuid[VGPU_UUID_BYTES];
    vgpu_uuid((int)gpu - 1, uuid);
    char whole[48] = "GPU";
    for (size_t i = 0; i < sizeof uuid; i++)
        sprintf(whole + strlen(whole),
                i == 0 || (i >= 4 && i <= 10 && i % 2 == 0) ? "-%02x" : "%02x", uuid[i]);
    return give_text(text, room, whole);
}

VGPU_CALL(nvmlDeviceGetHandleByPciBusId_v2, const char *id, handle *gpu) {
    VGPU_ENTER(VGPU_NEEDS_NOTHING);
    const char *bus = strchr(id, ':');
    return bus ? find(gpu, strtoul(bus + 1, NULL, 16) - 1) : INVALID_ARGUMENT;
}

VGPU_CALL(nvmlDeviceGetCudaComputeCapability, handle gpu, int *major, int *minor) {
    VGPU_ENTER(VGPU_NEEDS_NOTHING);
    *major = vgpu_machine()->card->major;
    *minor = vgpu_machine()->card->minor;
    return check(gpu);
}

VGPU_EXPORT(const char *, nvmlErrorString, int status) {
    return !status ? "Success" : status == NOT_SUPPORTED ? "Not Supported" : "Invalid Argument";
}

VGPU_FORWARD(nvmlInit, VGPU_OK, void)
VGPU_FORWARD(nvmlInit_v2, VGPU_OK, void)
VGPU_FORWARD(nvmlInitWithFlags, VGPU_OK, void)
VGPU_FORWARD(nvmlShutdown, VGPU_OK, void)
VGPU_FORWARD(nvmlSystemGetDriverVersion, give_text(text, room, "595.00"), char *text, unsigned room)
VGPU_FORWARD(nvmlSystemGetCudaDriverVersion, (*version = VGPU_DRIVER_VERSION, 0), int *version)
VGPU_FORWARD(nvmlSystemGetCudaDriverVersion_v2, nvmlSystemGetCudaDriverVersion(version),
             int *version)
VGPU_FORWARD(nvmlDeviceGetCount_v2, (*count = vgpu_machine()->installed_gpus, 0), int *count)
VGPU_FORWARD(nvmlDeviceGetHandleByIndex_v2, find(gpu, place), unsigned place, handle *gpu)
VGPU_FORWARD(nvmlDeviceGetIndex, (*place = (unsigned)gpu - 1, check(gpu)), handle gpu,
             unsigned *place)
VGPU_FORWARD(nvmlDeviceGetName, give_text(text, room, vgpu_machine()->card->full_name), handle gpu,
             char *text, unsigned room)
VGPU_FORWARD(nvmlDeviceGetComputeRunningProcesses_v3,
             nvmlDeviceGetComputeRunningProcesses(gpu, count, processes), handle gpu,
             unsigned *count, process *processes)

/* Real cards say this of sensors and links that they lack, so callers expect it. */
#define LACKING(name) VGPU_FORWARD(nvmlDeviceGet##name, NOT_SUPPORTED, void)
LACKING(ClockInfo)
LACKING(MaxClockInfo)
LACKING(PowerUsage)
LACKING(Temperature)
LACKING(UtilizationRates)
LACKING(MigMode)
LACKING(NumaNodeId)
LACKING(VirtualizationMode)
LACKING(NvLinkRemoteDeviceType)
LACKING(NvLinkRemotePciInfo_v2)

/* PyTorch demands an answer. A state of 0 says that there is no fabric. */
VGPU_CALL(nvmlDeviceGetGpuFabricInfoV, handle gpu, unsigned char *info) {
    enum { STATE_OFFSET = 28 };
    VGPU_ENTER(VGPU_NEEDS_NOTHING);
    info[STATE_OFFSET] = 0;
    return check(gpu);
}
