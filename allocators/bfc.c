/* bfc: a model of "best fit with coalescing", the GPU allocator of JAX and TensorFlow.
 *
 * Algorithm. Sizes are rounded to 256 bytes. A request takes the smallest free chunk that holds it,
 * lowest address first, and splits it only if the rest is as large as the request or reaches
 * 128 MiB. A free merges with its neighbours. The pool is one region of 75% of the device, or grows
 * by regions that double from 2 MiB. Regions go back only with `garbage_collection`, when growth
 * has failed. The original has one stream; see parts/order.h.
 *
 * Source. xla/tsl/framework/bfc_allocator.cc, with JAX's defaults. `allocrig verify` checks the
 * growing pool, address by address, against a log of the real allocator.
 *
 * Worst case. An expected O(log n). Padding approaches half of a block, and doubling leaves up to
 * half of the pool unused. */
#include "parts/idle.h"
#include "parts/order.h"
#include "parts/policy.h"

#define GRAIN_BYTES UINT64_C(256)
#define FIRST_REGION_BYTES (2 * RIG_MIB)
#define DEFAULT_MAX_PADDING_BYTES (128 * RIG_MIB)
#define MAX_MISFITS 64

enum { PREALLOCATE, MEMORY_FRACTION, COLLECT, FRAGMENTATION_FRACTION };

static const rig_option options[] = {
    [PREALLOCATE] = {"preallocate", RIG_OPTION_FLAG, "true",
                     "take the whole share at once, as XLA_PYTHON_CLIENT_PREALLOCATE does"},
    [MEMORY_FRACTION] = {"memory_fraction", RIG_OPTION_RATIO, "0.75",
                         "the share of the device that the pool may hold", 0, 1},
    [COLLECT] = {"garbage_collection", RIG_OPTION_FLAG, "false",
                 "release idle regions when growth fails, as TensorFlow does"},
    [FRAGMENTATION_FRACTION] = {"fragmentation_fraction", RIG_OPTION_RATIO, "0",
                                "split off padding from this share of the limit; 0 means 128 MiB",
                                0, 1},
    {0},
};

struct rig_allocator {
    rig_heap heap;
    uint64_t max_padding_bytes;
    uint64_t limit_bytes;
    uint64_t next_region_bytes;
    bool collects;
    rig_pool pool;
};

static rig_status create(const rig_allocator_setup *setup, rig_allocator **allocator,
                         rig_message *why) {
    (void)why;
    rig_status status = rig_policy_create(setup, sizeof **allocator, allocator);
    if (status != RIG_OK)
        return status;
    rig_allocator *bfc = *allocator;
    const rig_value *values = setup->values;
    uint64_t share_bytes =
        (uint64_t)(values[MEMORY_FRACTION].ratio * (double)setup->target->device_bytes);
    bfc->limit_bytes = rig_min(rig_align_up(share_bytes, 2 * RIG_MIB), setup->limit_bytes);
    uint64_t first_bytes = values[PREALLOCATE].flag ? RIG_UNLIMITED : FIRST_REGION_BYTES;
    bfc->next_region_bytes = rig_align_up(rig_min(first_bytes, bfc->limit_bytes), GRAIN_BYTES);
    double fraction = values[FRAGMENTATION_FRACTION].ratio;
    bfc->max_padding_bytes = fraction > 0
                                 ? rig_max((uint64_t)(fraction * (double)bfc->limit_bytes), 1)
                                 : DEFAULT_MAX_PADDING_BYTES;
    bfc->collects = values[COLLECT].flag;
    bfc->pool.kept = true;
    return RIG_OK;
}

static uint64_t headroom_bytes(const rig_allocator *bfc) {
    return bfc->limit_bytes - rig_heap_usage(&bfc->heap).reserved_bytes;
}

/* The original works this out in single precision. */
static uint64_t a_tenth_less(uint64_t bytes) {
    uint64_t less = rig_align_up((uint64_t)((float)bytes * 0.9F), GRAIN_BYTES);
    return less < bytes ? less : bytes - GRAIN_BYTES;
}

static rig_status add_region(rig_allocator *bfc, uint64_t needed_bytes) {
    uint64_t room_bytes = headroom_bytes(bfc) / GRAIN_BYTES * GRAIN_BYTES;
    if (needed_bytes > room_bytes)
        return RIG_OUT_OF_MEMORY;
    bool doubled = bfc->next_region_bytes < needed_bytes;
    while (bfc->next_region_bytes < needed_bytes)
        bfc->next_region_bytes *= 2;

    rig_chunk *chunk = NULL;
    rig_status status = RIG_OUT_OF_MEMORY;
    for (uint64_t bytes = rig_min(bfc->next_region_bytes, room_bytes);
         status == RIG_OUT_OF_MEMORY && bytes >= needed_bytes; bytes = a_tenth_less(bytes))
        status = rig_heap_grow(&bfc->heap, &bfc->pool, bytes, 0, &chunk);
    if (status != RIG_OK)
        return status;
    if (!doubled)
        bfc->next_region_bytes = 2 * rig_min(bfc->next_region_bytes, RIG_MAX_BYTES);
    rig_heap_put(&bfc->heap, chunk);
    return RIG_OK;
}

static rig_status grow(rig_allocator *bfc, uint64_t bytes) {
    rig_status status = add_region(bfc, bytes);
    if (status != RIG_OUT_OF_MEMORY || !bfc->collects)
        return status;
    uint64_t idle_bytes = rig_heap_idle_bytes(&bfc->heap);
    if (idle_bytes == 0 || bytes > headroom_bytes(bfc) + idle_bytes)
        return status;
    bfc->heap.retries++;
    rig_idle_release_regions(&bfc->heap, &bfc->pool);
    return add_region(bfc, bytes);
}

/* Needs a spare record. */
RIG_HOT rig_status hand_out(rig_allocator *bfc, rig_chunk *chunk, uint64_t bytes,
                            const rig_origin *origin, rig_block *block) {
    if (chunk->bytes - bytes >= rig_min(bytes, bfc->max_padding_bytes))
        rig_heap_split(&bfc->heap, chunk, bytes);
    return rig_order_hand_out(&bfc->heap, chunk, origin, block);
}

/* The original tries every chunk that is large enough, and each aligned block leaves it one more to
 * try. After a few, this goes on to those that fit wherever they start. */
static rig_chunk *find_aligned(const rig_best_fit *index, uint64_t bytes, uint64_t alignment) {
    rig_chunk *chunk = rig_best_fit_find(index, bytes);
    for (unsigned misfits = 1; chunk && rig_chunk_padding(chunk, alignment) > chunk->bytes - bytes;
         misfits++)
        chunk = misfits < MAX_MISFITS ? rig_best_fit_after(index, chunk)
                                      : rig_best_fit_find(index, bytes + alignment - GRAIN_BYTES);
    return chunk;
}

/* Serves any request, with growth and alignment. */
RIG_COLD static rig_status allocate_slowly(rig_allocator *bfc, uint64_t bytes,
                                           const rig_origin *origin, rig_block *block) {
    if (bytes == 0)
        return rig_grant_nothing(block);
    if (!rig_heap_add_spares(&bfc->heap, 3))
        return RIG_NO_HOST_MEMORY;
    uint64_t alignment = rig_max(origin->alignment_bytes, GRAIN_BYTES);
    rig_chunk *chunk = NULL;
    while (!(chunk = find_aligned(&bfc->pool.index, bytes, alignment))) {
        rig_status status = grow(bfc, bytes + alignment - GRAIN_BYTES);
        if (status != RIG_OK)
            return status;
    }
    rig_heap_take(&bfc->heap, chunk);
    if (rig_chunk_padding(chunk, alignment)) {
        chunk = rig_heap_cut(&bfc->heap, chunk, rig_chunk_padding(chunk, alignment));
        rig_heap_put(&bfc->heap, chunk->previous);
    }
    return hand_out(bfc, chunk, bytes, origin, block);
}

static rig_status allocate(rig_allocator *bfc, uint64_t requested_bytes, const rig_origin *origin,
                           rig_block *block) {
    uint64_t bytes = rig_align_up(requested_bytes, GRAIN_BYTES);
    rig_chunk *chunk = rig_best_fit_find(&bfc->pool.index, bytes);
    if (RIG_UNLIKELY(!chunk || !bytes || !bfc->heap.spare || origin->alignment_bytes > GRAIN_BYTES))
        return allocate_slowly(bfc, bytes, origin, block);
    rig_heap_take(&bfc->heap, chunk);
    return hand_out(bfc, chunk, bytes, origin, block);
}

static void free_block(rig_allocator *bfc, const rig_block *block, const rig_origin *origin) {
    (void)origin;
    rig_chunk *chunk = rig_order_take_back(&bfc->heap, block);
    if (RIG_LIKELY(chunk))
        rig_heap_free(&bfc->heap, chunk);
}

const rig_allocator_table rig_bfc_allocator = {
    RIG_ALLOCATOR_HEADER,
    .name = "bfc",
    .summary = "the GPU allocator of JAX and TensorFlow: best fit with coalescing",
    .kind = RIG_KIND_VERIFIED_MODEL,
    .flags = RIG_APPLIES_LIMIT | RIG_HONOURS_ALIGNMENT,
    .alignment_bytes = GRAIN_BYTES,
    .options = options,
    .create = create,
    .destroy = rig_policy_destroy,
    .allocate = allocate,
    .free = free_block,
    .measure = rig_policy_measure,
    .walk = rig_policy_walk,
};
