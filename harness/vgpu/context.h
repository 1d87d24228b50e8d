/* The GPUs, each of which is its own primary context. */
#ifndef ALLOCRIG_VGPU_CONTEXT_H
#define ALLOCRIG_VGPU_CONTEXT_H

#include "vgpu/vgpu.h"

/* The default pool of stream-ordered allocation. */
typedef struct {
    uint64_t used_bytes, reserved_bytes, peak_used_bytes, peak_reserved_bytes;
    uint64_t threshold_bytes;
} vgpu_pool;

typedef struct {
    int number; /* As the program counts. */
    int place;  /* Among the installed GPUs. */
    unsigned users;
    unsigned peers; /* A bit for each GPU whose allocations this one has been let at. */
    uint64_t used_bytes, peak_used_bytes;
    uint64_t objects; /* Streams and events. */
    vgpu_pool pool;
} vgpu_device;

/* Meets a call's need, or says that it is not met. With `on_demand`, it sets up what is missing. */
int vgpu_prepare(vgpu_need need, bool on_demand);
void vgpu_context_forked(void);

int vgpu_device_count(void);
/* NULL if there is no such GPU. */
vgpu_device *vgpu_device_at(int number);
/* The error for a number that has no GPU. */
int vgpu_no_such_device(void);
/* The GPU whose context is current. */
vgpu_device *vgpu_current(void);
bool vgpu_can_be_peers(const vgpu_device *a, const vgpu_device *b);

/* NVML and the properties agree on these, for the GPU at that place. */
void vgpu_uuid(int place, unsigned char *uuid);
enum { VGPU_DRIVER_VERSION = 13020 };

VGPU_DECLARE(cudaGetDeviceCount, int *count);

#endif
