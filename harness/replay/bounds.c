#include "replay/bounds.h"

#include "vgpu/settings.h"

/* Returns what the device had for the allocator when the recording filled it, or RIG_UNKNOWN. */
static uint64_t recorded_capacity(const rig_trace *trace) {
    const rig_recorded_failure *failure = &trace->recording.failure;
    size_t event = trace->summary.fatal_event;
    if (event == RIG_NO_EVENT || failure->cap_bytes || failure->reserved_bytes > RIG_MAX_BYTES ||
        failure->device_free_bytes > RIG_MAX_BYTES)
        return RIG_UNKNOWN;
    return failure->reserved_bytes + failure->device_free_bytes;
}

/* A recording does not name its card. It is taken to be the smallest common one that holds what was
 * usable, or the user's if that is about the same. */
static uint64_t recorded_card_bytes(uint64_t usable_bytes, uint64_t named_bytes) {
    static const unsigned sizes_gib[] = {2,  4,  6,  8,  10, 11, 12,  16,  20,  24,
                                         32, 40, 48, 64, 80, 96, 141, 180, 192, 288};
    uint64_t card_bytes = usable_bytes + RIG_CONTEXT_BYTES;
    for (size_t i = G_N_ELEMENTS(sizes_gib); i-- && sizes_gib[i] * RIG_GIB > usable_bytes;)
        card_bytes = sizes_gib[i] * RIG_GIB;
    return named_bytes >= usable_bytes && named_bytes <= card_bytes ? named_bytes : card_bytes;
}

uint64_t rig_bounds_overhead(const rig_bounds_request *request, const rig_trace *trace) {
    if (request->overhead_bytes != RIG_UNKNOWN)
        return request->overhead_bytes;
    uint64_t usable_bytes = recorded_capacity(trace);
    return usable_bytes == RIG_UNKNOWN
               ? RIG_CONTEXT_BYTES
               : recorded_card_bytes(usable_bytes, request->gpu_memory_bytes) - usable_bytes;
}

rig_bounds rig_bounds_resolve(const rig_bounds_request *request, const rig_trace *trace) {
    rig_bounds bounds = RIG_UNBOUNDED;
    bounds.limit_bytes = request->limit_bytes;
    uint64_t usable_bytes = recorded_capacity(trace);

    if (request->gpu_memory_bytes != RIG_UNKNOWN) {
        bounds.card_bytes = request->gpu_memory_bytes;
        uint64_t overhead_bytes = rig_bounds_overhead(request, trace);
        bounds.capacity_bytes = bounds.card_bytes - MIN(overhead_bytes, bounds.card_bytes);
        if (request->overhead_bytes == RIG_UNKNOWN)
            bounds.source = usable_bytes == RIG_UNKNOWN ? RIG_BOUNDS_DEFAULT_OVERHEAD
                                                        : RIG_BOUNDS_RECORDED_OVERHEAD;
    } else if (request->limit_bytes == RIG_UNKNOWN && usable_bytes != RIG_UNKNOWN) {
        bounds.capacity_bytes = usable_bytes;
        bounds.source = RIG_BOUNDS_RECORDED_CAPACITY;
    } else if (request->limit_bytes == RIG_UNKNOWN && trace->recording.failure.cap_bytes) {
        bounds.limit_bytes = trace->recording.failure.cap_bytes;
        bounds.source = RIG_BOUNDS_RECORDED_CAP;
    }
    return bounds;
}
