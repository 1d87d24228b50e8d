/* buddy: the binary buddy system.
 *
 * Algorithm. Regions and blocks are powers of two. A request takes the newest of the smallest free
 * blocks that hold it, and halves it down to size. A free merges with the other half of its pair,
 * for as long as that is free and whole. Streams are kept in order by parts/order.h.
 *
 * Source. K. Knowlton, "A fast storage allocator", CACM 8(10), 1965; Knuth, The Art of Computer
 * Programming, volume 1, section 2.5.
 *
 * Worst case. One step for each doubling between the block and its region. Rounding wastes up to
 * half of a block, and free neighbours that are not a pair never merge. */
#include "parts/good_fit.h"
#include "parts/order.h"
#include "parts/policy.h"

enum { MIN_GRAIN_BYTES = 16, REGION_ALIGNMENT_BYTES = 512 };

enum { GRAIN, REGION };

static const rig_option options[] = {
    [GRAIN] = {"grain", RIG_OPTION_BYTES, "16", "the smallest block", MIN_GRAIN_BYTES,
               (double)RIG_MAX_BYTES},
    [REGION] = {"region", RIG_OPTION_BYTES, "2MiB", "the smallest region", MIN_GRAIN_BYTES,
                (double)RIG_MAX_BYTES},
    {0},
};

struct rig_allocator {
    rig_heap heap;
    uint64_t grain_bytes, region_bytes;
    rig_pool pool;
};

static rig_status check(const rig_value *values, rig_message *why) {
    if (!rig_is_power_of_two(values[GRAIN].number) || !rig_is_power_of_two(values[REGION].number))
        return rig_refuse(why, "grain and region must be powers of two");
    return RIG_OK;
}

static rig_status create(const rig_allocator_setup *setup, rig_allocator **allocator,
                         rig_message *why) {
    (void)why;
    rig_status status = rig_policy_create(setup, sizeof **allocator, allocator);
    if (status == RIG_OK) {
        (*allocator)->grain_bytes = setup->values[GRAIN].number;
        (*allocator)->region_bytes = setup->values[REGION].number;
    }
    return status;
}

/* A block is aligned to its size only as far as its region is. Beyond that it needs room to move
 * its start. */
static uint64_t block_bytes(const rig_allocator *buddy, uint64_t bytes, uint64_t alignment) {
    if (RIG_UNLIKELY(alignment > REGION_ALIGNMENT_BYTES))
        bytes += alignment - REGION_ALIGNMENT_BYTES;
    bytes = rig_max(bytes, rig_max(alignment, buddy->grain_bytes));
    return UINT64_C(2) << rig_floor_log2(bytes - 1);
}

static rig_status allocate(rig_allocator *buddy, uint64_t requested_bytes, const rig_origin *origin,
                           rig_block *block) {
    if (RIG_UNLIKELY(requested_bytes == 0))
        return rig_grant_nothing(block);
    rig_heap *heap = &buddy->heap;
    uint64_t bytes = block_bytes(buddy, requested_bytes, origin->alignment_bytes);
    rig_chunk *chunk = rig_good_fit_find(&buddy->pool, bytes);
    if (RIG_LIKELY(chunk)) {
        rig_heap_take(heap, chunk);
    } else {
        rig_chunk *fresh = NULL;
        rig_status status = rig_good_fit_grow(heap, &buddy->pool,
                                              rig_max(bytes, buddy->region_bytes), bytes, &fresh);
        if (status != RIG_OK)
            return status;
        chunk = fresh;
    }
    while (chunk->bytes > bytes && rig_heap_can_split(heap))
        rig_good_fit_put(heap, rig_heap_cut_off(heap, chunk, chunk->bytes / 2));
    rig_order_hand_out(heap, chunk, origin, block);
    if (RIG_UNLIKELY(origin->alignment_bytes > REGION_ALIGNMENT_BYTES)) {
        block->address += rig_chunk_padding(chunk, origin->alignment_bytes);
        block->bytes -= block->address - chunk->address;
    }
    return RIG_OK;
}

static void free_block(rig_allocator *buddy, const rig_block *block, const rig_origin *origin) {
    (void)origin;
    rig_heap *heap = &buddy->heap;
    rig_chunk *chunk = rig_order_take_back(heap, block);
    if (RIG_UNLIKELY(!chunk))
        return;
    uint64_t offset = chunk->address - chunk->segment->address;
    for (;;) {
        bool is_upper = offset & chunk->bytes;
        rig_chunk *other = is_upper ? chunk->previous : chunk->next;
        if (!rig_chunk_is(other, RIG_CHUNK_FREE) || other->bytes != chunk->bytes)
            break;
        rig_heap_take(heap, other);
        chunk = is_upper ? other : chunk;
        rig_heap_join(heap, chunk);
    }
    rig_good_fit_put(heap, chunk);
}

static void flush(rig_allocator *buddy) {
    rig_good_fit_release_idle(&buddy->heap, &buddy->pool);
}

const rig_allocator_table rig_buddy_allocator = {
    RIG_ALLOCATOR_HEADER,
    .name = "buddy",
    .summary = "the binary buddy system: blocks are powers of two, and merge in pairs",
    .kind = RIG_KIND_OWN,
    .flags = RIG_FLUSH_RETURNS_ALL | RIG_HONOURS_ALIGNMENT,
    .alignment_bytes = MIN_GRAIN_BYTES,
    .options = options,
    .create = create,
    .destroy = rig_policy_destroy,
    .allocate = allocate,
    .free = free_block,
    .check = check,
    .flush = flush,
    .measure = rig_policy_measure,
    .walk = rig_policy_walk,
};
