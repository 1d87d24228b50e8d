/* Streams, and events as the target's fences. */
#include "target/sim.h"
#include "vgpu/on_target/on_target.h"

#include <sys/queue.h>

typedef struct event {
    rig_fence *fence;
    LIST_ENTRY(event) link;
} event;

/* PyTorch keeps its events for good, so they outlive a target and its fences. */
static LIST_HEAD(event_list, event) events;

static void drop_fence(event *marker) {
    if (marker->fence)
        vgpu_target->destroy_fence(vgpu_target, marker->fence);
    marker->fence = NULL;
}

void vgpu_drop_fences(void) {
    for (event *each = LIST_FIRST(&events); each; each = LIST_NEXT(each, link))
        drop_fence(each);
}

/* CUDA's other names for the default stream, 1 and 2, round down to it. */
static rig_stream stream_of(uint64_t handle) {
    return (rig_stream)(handle / RIG_SIM_STREAM_STEP);
}

/* RMM visits its streams in the order of their events' handles, which a real driver leaves to
 * chance. Here that is the order of the streams: a handle has, above its address, the stream that
 * was last asked about. */
enum { ADDRESS_BITS = 48 };
static rig_stream last_asked;

static event *event_of(uint64_t handle) {
    return (event *)(handle & ((UINT64_C(1) << ADDRESS_BITS) - 1));
}

VGPU_CALL(cudaStreamGetId, uint64_t stream, unsigned long long *number) {
    *number = last_asked = stream_of(stream);
    return VGPU_OK;
}

VGPU_CALL(cudaEventCreateWithFlags, uint64_t *handle) {
    event *made = calloc(1, sizeof *made);
    if (!made)
        return vgpu_error(VGPU_OUT_OF_MEMORY);
    LIST_INSERT_HEAD(&events, made, link);
    *handle = (uint64_t)last_asked << ADDRESS_BITS | (uintptr_t)made;
    return VGPU_OK;
}

VGPU_CALL(cudaEventDestroy, uint64_t handle) {
    event *marker = event_of(handle);
    drop_fence(marker);
    LIST_REMOVE(marker, link);
    free(marker);
    return VGPU_OK;
}

VGPU_CALL(cudaEventRecord, uint64_t handle, uint64_t stream) {
    if (vgpu_target->idle)
        return VGPU_OK;
    drop_fence(event_of(handle));
    event_of(handle)->fence = vgpu_target->record_fence(vgpu_target, stream_of(stream));
    return VGPU_OK;
}

VGPU_CALL(cudaEventRecordWithFlags, uint64_t handle, uint64_t stream) {
    return cudaEventRecord(handle, stream);
}

VGPU_CALL(cudaEventQuery, uint64_t handle) {
    bool passed = vgpu_target->fence_passed(vgpu_target, event_of(handle)->fence);
    return passed ? VGPU_OK : VGPU_NOT_READY;
}

VGPU_CALL(cudaEventSynchronize, uint64_t handle) {
    vgpu_target->wait_fence(vgpu_target, event_of(handle)->fence);
    return VGPU_OK;
}

VGPU_CALL(cudaStreamWaitEvent, uint64_t stream, uint64_t handle) {
    vgpu_target->join_fence(vgpu_target, event_of(handle)->fence, stream_of(stream));
    return VGPU_OK;
}

VGPU_CALL(cudaStreamSynchronize, uint64_t stream) {
    if (vgpu_target->idle)
        return VGPU_OK;
    rig_fence *fence = vgpu_target->record_fence(vgpu_target, stream_of(stream));
    vgpu_target->wait_fence(vgpu_target, fence);
    vgpu_target->destroy_fence(vgpu_target, fence);
    return VGPU_OK;
}

VGPU_CALL(cudaDeviceSynchronize, void) {
    vgpu_target->synchronize(vgpu_target);
    return VGPU_OK;
}

VGPU_CALL(cudaDeviceGetStreamPriorityRange, int *lowest, int *highest) {
    *lowest = 0;
    *highest = -1;
    return VGPU_OK;
}

/* A replay captures no graph: it only asks for blocks from a graph's pool. */
VGPU_CALL(cudaStreamIsCapturing, uint64_t stream, int *status) {
    *status = VGPU_NOT_CAPTURING;
    return VGPU_OK;
}

VGPU_CALL(cudaStreamGetCaptureInfo, uint64_t stream, int *status) {
    return cudaStreamIsCapturing(stream, status);
}

VGPU_CALL(cudaStreamGetCaptureInfo_v2, uint64_t stream, int *status) {
    return cudaStreamIsCapturing(stream, status);
}

VGPU_CALL(cudaThreadExchangeStreamCaptureMode, void) {
    return VGPU_OK;
}
