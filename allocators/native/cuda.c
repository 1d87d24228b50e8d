/* cuda-malloc and cuda-async: the CUDA driver's own two allocators.
 *
 * Algorithm. cuda-malloc is cuMemAlloc, which cudaMalloc calls: the driver packs small requests
 * into pages of 2 MiB, and a free waits for the whole device. cuda-async is the device's default
 * pool, behind cudaMallocAsync: frees are ordered on a stream, and memory above a threshold goes
 * back at each synchronisation.
 *
 * Source. The CUDA C++ Programming Guide, "Stream Ordered Memory Allocator". The inside of both is
 * not published.
 *
 * Worst case. With cuda-malloc every event is a driver call of tens of microseconds. cuda-async
 * keeps its peak unless the threshold is lowered. */
#include "cuda_api.h"

#include <allocrig/allocator.h>
#include <stdlib.h>

enum { RELEASE_THRESHOLD };

static const rig_option async_options[] = {
    [RELEASE_THRESHOLD] = {"release_threshold", RIG_OPTION_BYTES, NULL,
                           "what the pool may keep at a synchronisation; all, as in PyTorch"},
    {0},
};

struct rig_allocator {
    const rig_cuda_api *api;
    rig_target *target;
    rig_cu_pool pool; /* NULL for cuda-malloc. */
    _Atomic rig_cu_result fault;
};

/* Calls may come from any thread, so each makes the context current. */
static const rig_cuda_api *enter(const rig_allocator *cuda) {
    cuda->api->CtxSetCurrent(cuda->target->native_context);
    return cuda->api;
}

static rig_status status_of(rig_allocator *cuda, rig_cu_result result) {
    if (result == RIG_CU_SUCCESS)
        return RIG_OK;
    if (result == RIG_CU_OUT_OF_MEMORY)
        return RIG_OUT_OF_MEMORY;
    cuda->fault = result;
    return RIG_UNAVAILABLE;
}

static void explain(rig_allocator *cuda, rig_message *why) {
    rig_cuda_status(cuda->fault, cuda->pool ? "cuMemAllocFromPoolAsync" : "cuMemAlloc", why);
}

static rig_status check(const rig_value *values, rig_message *why) {
    (void)values;
    return rig_cuda_load(why) ? RIG_OK : RIG_UNAVAILABLE;
}

static rig_status create(const rig_allocator_setup *setup, rig_allocator **cuda, rig_message *why) {
    const rig_cuda_api *api = rig_cuda_load(why);
    if (!api)
        return RIG_UNAVAILABLE;
    *cuda = malloc(sizeof **cuda);
    if (!*cuda)
        return RIG_NO_HOST_MEMORY;
    **cuda = (rig_allocator){api, setup->target};
    return RIG_OK;
}

static void destroy(rig_allocator *cuda) {
    if (cuda->pool)
        enter(cuda)->MemPoolTrimTo(cuda->pool, 0);
    cuda->api->CtxSetCurrent(NULL);
    free(cuda);
}

static rig_status allocate(rig_allocator *cuda, uint64_t bytes, const rig_origin *origin,
                           rig_block *block) {
    (void)origin;
    rig_cu_address address = 0;
    rig_cu_result result = bytes ? enter(cuda)->MemAlloc(&address, bytes) : RIG_CU_SUCCESS;
    *block = (rig_block){address, bytes};
    return status_of(cuda, result);
}

static void free_block(rig_allocator *cuda, const rig_block *block, const rig_origin *origin) {
    (void)origin;
    if (block->address)
        enter(cuda)->MemFree(block->address);
}

static rig_status create_async(const rig_allocator_setup *setup, rig_allocator **cuda,
                               rig_message *why) {
    rig_status status = create(setup, cuda, why);
    if (status != RIG_OK)
        return status;
    const rig_cuda_api *api = enter(*cuda);
    const rig_value *threshold = &setup->values[RELEASE_THRESHOLD];
    uint64_t threshold_bytes = threshold->given ? threshold->number : RIG_UNLIMITED;
    int device = 0;
    if (RIG_CUDA(api, why, DeviceGet, &device, setup->target->gpu) == RIG_OK &&
        RIG_CUDA(api, why, DeviceGetDefaultMemPool, &(*cuda)->pool, device) == RIG_OK &&
        RIG_CUDA(api, why, MemPoolSetAttribute, (*cuda)->pool, RIG_CU_RELEASE_THRESHOLD,
                 &threshold_bytes) == RIG_OK)
        return RIG_OK;
    destroy(*cuda);
    return RIG_UNAVAILABLE;
}

/* A block's handle is its stream. */
static rig_status allocate_async(rig_allocator *cuda, uint64_t bytes, const rig_origin *origin,
                                 rig_block *block) {
    rig_cu_stream stream =
        origin->stream ? cuda->target->native_stream(cuda->target, origin->stream) : NULL;
    rig_cu_address address = 0;
    rig_cu_result result =
        bytes ? enter(cuda)->MemAllocFromPoolAsync(&address, bytes, cuda->pool, stream)
              : RIG_CU_SUCCESS;
    *block = (rig_block){address, bytes, stream};
    return status_of(cuda, result);
}

static void free_async(rig_allocator *cuda, const rig_block *block, const rig_origin *origin) {
    (void)origin;
    if (block->address)
        enter(cuda)->MemFreeAsync(block->address, block->handle);
}

static void flush_async(rig_allocator *cuda) {
    cuda->target->synchronize(cuda->target);
    enter(cuda)->MemPoolTrimTo(cuda->pool, 0);
}

static uint64_t reserved_async(rig_allocator *cuda) {
    uint64_t bytes = 0;
    enter(cuda)->MemPoolGetAttribute(cuda->pool, RIG_CU_RESERVED_NOW, &bytes);
    return bytes;
}

const rig_allocator_table rig_cuda_malloc_allocator = {
    RIG_ALLOCATOR_HEADER,
    .name = "cuda-malloc",
    .summary = "the real cudaMalloc and cudaFree",
    .kind = RIG_KIND_NATIVE,
    .flags = RIG_THREAD_SAFE,
    .alignment_bytes = 256,
    .only_target = "cuda",
    .create = create,
    .destroy = destroy,
    .allocate = allocate,
    .free = free_block,
    .check = check,
    .explain = explain,
};

const rig_allocator_table rig_cuda_async_allocator = {
    RIG_ALLOCATOR_HEADER,
    .name = "cuda-async",
    .summary = "the real cudaMallocAsync: the driver's stream-ordered pool",
    .kind = RIG_KIND_NATIVE,
    .flags = RIG_THREAD_SAFE,
    .alignment_bytes = 256,
    .only_target = "cuda",
    .options = async_options,
    .create = create_async,
    .destroy = destroy,
    .allocate = allocate_async,
    .free = free_async,
    .check = check,
    .explain = explain,
    .flush = flush_async,
    .reserved_bytes = reserved_async,
};
