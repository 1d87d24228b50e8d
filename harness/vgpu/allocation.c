/* Allocations, at once and in stream order. */
#include "vgpu/graphs.h"
#include "vgpu/memory.h"
#include "vgpu/streams.h"

#define POOL_STEP_BYTES (32 * RIG_MIB)

static uint64_t add(vgpu_span_kind kind, vgpu_device *device, uint64_t bytes) {
    uint64_t address = 0;
    VGPU_REQUIRE(vgpu_choose_address(bytes, false, &address), "there are no addresses left");
    vgpu_memory *memory = vgpu_allocate(sizeof *memory);
    vgpu_memory_start(memory, device, bytes);
    vgpu_span_add(address, kind, memory);
    return address;
}

uint64_t vgpu_add_variable(uint64_t bytes) {
    /* It is a part of the module, and so of the context's overhead. */
    return add(VGPU_VARIABLE, vgpu_current(), bytes);
}

static void release(uint64_t address) {
    vgpu_span *span = vgpu_span_in(address, 1);
    VGPU_REQUIRE(span && span->extent.start == address && span->kind <= VGPU_POOL_BLOCK,
                 "this was not allocated");
    vgpu_memory *memory = span->memory;
    VGPU_EXPECT(memory->owner == vgpu_current(), "the memory belongs to another context");
    if (span->kind == VGPU_POOL_BLOCK)
        memory->owner->pool.used_bytes -= memory->bytes;
    else
        vgpu_refund(memory->owner, memory->bytes);
    vgpu_return_address(address, memory->bytes);
    vgpu_span_remove(span);
    vgpu_memory_end(memory);
    free(memory);
}

VGPU_CALL(cuMemAlloc_v2, uint64_t *address, size_t bytes) {
    VGPU_ENTER(VGPU_NEEDS_CONTEXT);
    VGPU_REQUIRE(bytes > 0, "the size must not be 0");
    int status = vgpu_refuse_in_any_capture();
    if (status)
        return status;
    if (!vgpu_charge(vgpu_current(), bytes))
        return vgpu_error(VGPU_OUT_OF_MEMORY);
    *address = add(VGPU_ALLOCATION, vgpu_current(), bytes);
    return VGPU_OK;
}

VGPU_CALL(cuMemFree_v2, uint64_t address) {
    VGPU_ENTER(VGPU_NEEDS_CONTEXT);
    int status = vgpu_refuse_in_any_capture();
    if (status)
        return status;
    if (!vgpu_free_managed(address))
        release(address);
    vgpu_finish_all();
    return VGPU_OK;
}

VGPU_CALL(cudaMalloc, uint64_t *address, size_t bytes) {
    VGPU_ENTER(VGPU_NEEDS_CONTEXT);
    *address = 0;
    return bytes ? cuMemAlloc_v2(address, bytes) : VGPU_OK;
}

VGPU_CALL(cudaMallocPitch, uint64_t *address, size_t *pitch, size_t width, size_t height) {
    VGPU_ENTER(VGPU_NEEDS_CONTEXT);
    *pitch = rig_round_up(width, 512);
    size_t bytes = 0;
    return cudaMalloc(address, __builtin_mul_overflow(*pitch, height, &bytes) ? SIZE_MAX : bytes);
}

VGPU_CALL(cudaFree, uint64_t address) {
    VGPU_ENTER(VGPU_NEEDS_CONTEXT);
    return address ? cuMemFree_v2(address) : VGPU_OK;
}

VGPU_CALL(cudaDeviceReset, void) {
    VGPU_ENTER(VGPU_NEEDS_CONTEXT);
    for (vgpu_span *span, *next = vgpu_span_in(0, UINT64_MAX); (span = next);) {
        next = vgpu_span_in(span->extent.end, UINT64_MAX - span->extent.end);
        if (span->kind <= VGPU_POOL_BLOCK && span->memory->owner == vgpu_current())
            release(span->extent.start);
    }
    vgpu_trim_pool(vgpu_current(), 0);
    vgpu_finish_all();
    return VGPU_OK;
}

/* A pool's handle is its GPU. It grows in steps, as the real one does, but never fragments. */
static vgpu_device *pool_owner(vgpu_device *handle) {
    for (int i = 0; i < vgpu_device_count(); i++) {
        if (vgpu_device_at(i) == handle)
            return handle;
    }
    vgpu_abort("the pool is not valid");
}

void vgpu_trim_pool(vgpu_device *device, uint64_t keep_bytes) {
    vgpu_pool *pool = &device->pool;
    uint64_t kept_bytes = MAX(rig_round_up(pool->used_bytes, POOL_STEP_BYTES), keep_bytes);
    kept_bytes = MIN(kept_bytes, pool->reserved_bytes);
    vgpu_refund(device, pool->reserved_bytes - kept_bytes);
    pool->reserved_bytes = kept_bytes;
}

VGPU_CALL(cuDeviceGetDefaultMemPool, vgpu_device **pool, int number) {
    VGPU_ENTER(VGPU_NEEDS_INIT);
    *pool = vgpu_device_at(number);
    return *pool ? VGPU_OK : vgpu_no_such_device();
}

/* The attributes below the threshold are ints that say when a block may be used again. */
VGPU_CALL(cuMemPoolSetAttribute, vgpu_device *handle, unsigned attribute, const uint64_t *value) {
    VGPU_ENTER(VGPU_NEEDS_INIT);
    vgpu_pool *pool = &pool_owner(handle)->pool;
    if (attribute == VGPU_POOL_RELEASE_THRESHOLD)
        pool->threshold_bytes = *value;
    else if (attribute == VGPU_POOL_PEAK_RESERVED)
        pool->peak_reserved_bytes = pool->reserved_bytes;
    else if (attribute == VGPU_POOL_PEAK_USED)
        pool->peak_used_bytes = pool->used_bytes;
    else
        VGPU_REQUIRE(attribute < VGPU_POOL_RELEASE_THRESHOLD, "this attribute cannot be set");
    return VGPU_OK;
}

VGPU_CALL(cuMemPoolGetAttribute, vgpu_device *handle, unsigned attribute, uint64_t *value) {
    VGPU_ENTER(VGPU_NEEDS_INIT);
    const vgpu_pool *pool = &pool_owner(handle)->pool;
    const uint64_t values[] = {
        [VGPU_POOL_RELEASE_THRESHOLD] = pool->threshold_bytes,
        [VGPU_POOL_RESERVED] = pool->reserved_bytes,
        [VGPU_POOL_PEAK_RESERVED] = pool->peak_reserved_bytes,
        [VGPU_POOL_USED] = pool->used_bytes,
        [VGPU_POOL_PEAK_USED] = pool->peak_used_bytes,
    };
    VGPU_REQUIRE(attribute >= VGPU_POOL_RELEASE_THRESHOLD && attribute <= VGPU_POOL_PEAK_USED,
                 "the virtual GPU does not have this attribute");
    *value = values[attribute];
    return VGPU_OK;
}

VGPU_CALL(cuMemPoolTrimTo, vgpu_device *pool, size_t keep_bytes) {
    VGPU_ENTER(VGPU_NEEDS_INIT);
    vgpu_trim_pool(pool_owner(pool), keep_bytes);
    return VGPU_OK;
}

VGPU_CALL(cuMemAllocFromPoolAsync, uint64_t *address, size_t bytes, vgpu_device *device,
          vgpu_stream *stream) {
    VGPU_ENTER(VGPU_NEEDS_CONTEXT);
    VGPU_REQUIRE(vgpu_own_stream(stream)->device == pool_owner(device),
                 "the pool is another GPU's");
    VGPU_EXPECT(bytes > 0, "the size is 0");
    *address = 0;
    if (!bytes)
        return VGPU_OK;
    vgpu_note_estimate("the driver's memory pool is taken never to fragment");
    vgpu_pool *pool = &device->pool;
    uint64_t needed_bytes =
        rig_round_up(pool->used_bytes + MIN(bytes, RIG_MAX_BYTES), POOL_STEP_BYTES);
    needed_bytes = MAX(needed_bytes, pool->reserved_bytes);
    if (!vgpu_charge(device, needed_bytes - pool->reserved_bytes))
        return vgpu_error(VGPU_OUT_OF_MEMORY);
    pool->reserved_bytes = needed_bytes;
    pool->used_bytes += bytes;
    pool->peak_reserved_bytes = MAX(pool->peak_reserved_bytes, pool->reserved_bytes);
    pool->peak_used_bytes = MAX(pool->peak_used_bytes, pool->used_bytes);
    *address = add(VGPU_POOL_BLOCK, device, bytes);
    return VGPU_OK;
}

VGPU_CALL(cuMemAllocAsync, uint64_t *address, size_t bytes, vgpu_stream *stream) {
    VGPU_ENTER(VGPU_NEEDS_CONTEXT);
    return cuMemAllocFromPoolAsync(address, bytes, vgpu_current(), stream);
}

VGPU_CALL(cuMemFreeAsync, uint64_t address, vgpu_stream *stream) {
    VGPU_ENTER(VGPU_NEEDS_CONTEXT);
    VGPU_EXPECT(vgpu_stream_of(stream)->device == vgpu_current(),
                "the stream belongs to another context");
    if (address)
        release(address);
    return VGPU_OK;
}

VGPU_FORWARD(cudaDeviceGetDefaultMemPool, cuDeviceGetDefaultMemPool(pool, number),
             vgpu_device **pool, int number)
VGPU_FORWARD(cudaDeviceGetMemPool, cuDeviceGetDefaultMemPool(pool, number), vgpu_device **pool,
             int number)
VGPU_FORWARD(cudaMemPoolSetAttribute, cuMemPoolSetAttribute(pool, attribute, value),
             vgpu_device *pool, unsigned attribute, const uint64_t *value)
VGPU_FORWARD(cudaMemPoolGetAttribute, cuMemPoolGetAttribute(pool, attribute, value),
             vgpu_device *pool, unsigned attribute, uint64_t *value)
VGPU_FORWARD(cudaMemPoolTrimTo, cuMemPoolTrimTo(pool, keep_bytes), vgpu_device *pool,
             size_t keep_bytes)
VGPU_FORWARD(cudaMallocAsync, cuMemAllocAsync(address, bytes, stream), uint64_t *address,
             size_t bytes, vgpu_stream *stream)
VGPU_FORWARD(cudaMallocFromPoolAsync, cuMemAllocFromPoolAsync(address, bytes, pool, stream),
             uint64_t *address, size_t bytes, vgpu_device *pool, vgpu_stream *stream)
VGPU_FORWARD(cudaFreeAsync, cuMemFreeAsync(address, stream), uint64_t address, vgpu_stream *stream)
