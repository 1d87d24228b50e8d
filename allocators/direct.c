/* direct: no cache at all.
 *
 * Algorithm. Each request is one driver allocation, rounded up to 512 bytes, and each free gives
 * it back. It is the floor for reserved memory and the ceiling for driver time.
 *
 * Source. PYTORCH_NO_CUDA_MEMORY_CACHING=1 and XLA_PYTHON_CLIENT_ALLOCATOR=platform work this way.
 *
 * Worst case. Every event is a driver call. It wastes under 512 bytes a block, not counting what
 * the driver rounds up behind its back. */
#include "parts/policy.h"

#define GRAIN_BYTES UINT64_C(512)

struct rig_allocator {
    rig_heap heap;
    rig_pool pool;
};

static rig_status create(const rig_allocator_setup *setup, rig_allocator **allocator,
                         rig_message *why) {
    (void)why;
    return rig_policy_create(setup, sizeof **allocator, allocator);
}

static rig_status allocate(rig_allocator *direct, uint64_t bytes, const rig_origin *origin,
                           rig_block *block) {
    (void)origin;
    if (bytes == 0)
        return rig_grant_nothing(block);
    rig_chunk *chunk = NULL;
    rig_status status =
        rig_heap_grow(&direct->heap, &direct->pool, rig_round_up(bytes, GRAIN_BYTES), 0, &chunk);
    if (status == RIG_OK)
        *block = rig_chunk_block(chunk);
    return status;
}

static void free_block(rig_allocator *direct, const rig_block *block, const rig_origin *origin) {
    (void)origin;
    if (block->handle)
        rig_heap_release(&direct->heap, block->handle);
}

/* A release waits for every stream, so there is nothing to remember. */
static rig_status use_on_stream(rig_allocator *direct, const rig_block *block, rig_stream stream) {
    (void)direct, (void)block, (void)stream;
    return RIG_OK;
}

const rig_allocator_table rig_direct_allocator = {
    RIG_ALLOCATOR_HEADER,
    .name = "direct",
    .summary = "one driver call for each request: the least memory, the most driver time",
    .kind = RIG_KIND_OWN,
    .flags = RIG_FLUSH_RETURNS_ALL,
    .alignment_bytes = GRAIN_BYTES,
    .create = create,
    .destroy = rig_policy_destroy,
    .allocate = allocate,
    .free = free_block,
    .use_on_stream = use_on_stream,
    .measure = rig_policy_measure,
    .walk = rig_policy_walk,
};
