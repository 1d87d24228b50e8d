/* One allocator serving a running program on one GPU. Any thread may make any of these calls. */
#ifndef ALLOCRIG_PLUGGABLE_GPU_H
#define ALLOCRIG_PLUGGABLE_GPU_H

#include "replay/spec.h"

/* Locks a GMutex to the end of the scope. */
#define RIG_HOLD(mutex) G_GNUC_UNUSED g_autoptr(GMutexLocker) held = g_mutex_locker_new(mutex)

typedef struct rig_gpu rig_gpu;

typedef struct {
    uint64_t now, peak;
} rig_gauge;

typedef struct {
    rig_gauge blocks, live_bytes; /* What the program holds, at the sizes that it asked for, ... */
    rig_gauge allocated_bytes;    /* ... and at the sizes granted. */
    rig_gauge reserved_bytes;
    uint64_t allocations, failures, retries, driver_calls, page_moves;
} rig_gpu_figures;

/* Fails, saying why, if a program could not safely keep its tensors with this allocator. */
bool rig_gpu_accepts(const rig_allocator_spec *spec, GError **error);

/* The spec must outlive the result. */
rig_gpu *rig_gpu_open(const rig_allocator_spec *spec, int ordinal, GError **error);
/* Only for a GPU that has served no request. The others last as long as the process, which still
 * frees tensors while it exits. */
void rig_gpu_close(rig_gpu *gpu);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(rig_gpu, rig_gpu_close)

/* `stream` is a CUstream of the program's. A request for 0 bytes gets the address 0. */
bool rig_gpu_allocate(rig_gpu *gpu, uint64_t bytes, void *stream, uint64_t *address,
                      GError **error);
/* These two pass over an address that is not of one of this GPU's blocks. */
void rig_gpu_free(rig_gpu *gpu, uint64_t address);
bool rig_gpu_use_on_stream(rig_gpu *gpu, uint64_t address, void *stream, GError **error);

void rig_gpu_flush(rig_gpu *gpu);
/* Caps reserved bytes from now on at the smaller of these two. */
void rig_gpu_limit(rig_gpu *gpu, uint64_t limit_bytes, double share_of_device);
/* Says that the program uses another GPU too, whose kernels may then read this one's blocks. */
bool rig_gpu_admit_peer(rig_gpu *gpu, const rig_gpu *peer, GError **error);

rig_gpu_figures rig_gpu_read(rig_gpu *gpu);
void rig_gpu_reset_peaks(rig_gpu *gpu);

#endif
