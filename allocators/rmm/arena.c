/* rmm-arena: a model of RMM's arena resource.
 *
 * Algorithm. One region, half of the device by default, is divided into superblocks of at least
 * 1 MiB. A request above 1 MiB takes the first fit of the global arena, in a superblock cut to its
 * size. A smaller one takes the first fit of its stream's own arena, which takes superblocks from
 * the global one and keeps them until a request fails. Blocks merge inside a superblock, and empty
 * superblocks merge inside the global arena. A free that leaves the stream's own arena makes the
 * host wait for that stream. The model also orders the streams (parts/order.h), so that it is safe
 * where the original is not.
 *
 * Source. The arena in cpp/include/rmm/mr/detail of rapidsai/rmm, 26.04. `allocrig stress --against
 * rmm-native` checks the model, address by address.
 *
 * Worst case. An expected O(log n), where the original takes linear time; a request that does not
 * fit at first visits the blocks of the streams' arenas. The region never grows, and is reserved
 * however little is used.
 */
#include "../parts/by_address.h"
#include "lists.h"

#define SUPERBLOCK_BYTES RIG_MIB

enum { SIZE };

static const rig_option options[] = {
    [SIZE] = {"size", RIG_OPTION_BYTES, NULL,
              "the one region (default: half of the free device memory, or --limit if less)",
              SUPERBLOCK_BYTES, (double)RIG_MAX_BYTES},
    {0},
};

/* An arena is a pool, and a chunk's `mark` says that a superblock starts with it. */
struct rig_allocator {
    rig_heap heap;
    rmm_lists locals;
    uint64_t size_bytes; /* 0 for the default. */
    uint64_t limit_bytes;
    rig_chunk *adopted; /* The first chunk of each superblock of the local arenas. */
    rig_pool global;
};

static rig_status create(const rig_allocator_setup *setup, rig_allocator **allocator,
                         rig_message *why) {
    (void)why;
    rig_status status = rig_policy_create(setup, sizeof **allocator, allocator);
    if (status == RIG_OK) {
        (*allocator)->size_bytes = setup->values[SIZE].number;
        (*allocator)->limit_bytes = setup->limit_bytes;
        (*allocator)->global.kept = true;
    }
    return status;
}

static void destroy(rig_allocator *arena) {
    rmm_lists_clear(&arena->locals);
    rig_policy_destroy(arena);
}

RIG_HOT void put(rig_heap *heap, rig_chunk *chunk) {
    rig_by_address_put(heap, &chunk->pool->by_address, chunk);
}

/* Takes the low `bytes` of a free chunk. Any rest may start a superblock. */
RIG_HOT void take(rig_heap *heap, rig_chunk *chunk, uint64_t bytes, bool as_superblock) {
    rig_chunk *rest = rig_by_address_take(heap, &chunk->pool->by_address, chunk, bytes);
    if (rest)
        rest->mark = as_superblock;
}

static bool ends_superblock(const rig_chunk *chunk) {
    return !chunk->next || chunk->next->mark;
}

static bool fills_superblock(const rig_chunk *chunk) {
    return chunk->mark && ends_superblock(chunk);
}

static inline bool claim_in_superblock(rig_heap *heap, rig_chunk *chunk, rig_chunk *neighbour) {
    const rig_chunk *upper = neighbour == chunk->next ? neighbour : chunk;
    return !upper->mark && rig_by_address_claim(heap, &chunk->pool->by_address, chunk, neighbour);
}

static inline bool claim_empty_superblock(rig_heap *heap, rig_chunk *chunk, rig_chunk *neighbour) {
    return neighbour->pool == chunk->pool && fills_superblock(neighbour) &&
           rig_by_address_claim(heap, &chunk->pool->by_address, chunk, neighbour);
}

/* Frees a chunk into the arena that it names. Returns what it has merged into. */
RIG_HOT rig_chunk *give_back(rig_allocator *arena, rig_chunk *chunk) {
    chunk = rig_heap_merge(&arena->heap, chunk, claim_in_superblock);
    if (chunk->pool == &arena->global && fills_superblock(chunk))
        chunk = rig_heap_merge(&arena->heap, chunk, claim_empty_superblock);
    put(&arena->heap, chunk);
    return chunk;
}

/* Hands a chunk to another arena. Returns what it has merged into there. */
static rig_chunk *move(rig_allocator *arena, rig_chunk *chunk, rig_pool *owner) {
    bool is_free = chunk->state == RIG_CHUNK_FREE;
    if (is_free)
        take(&arena->heap, chunk, chunk->bytes, false);
    chunk->pool = owner;
    return is_free ? give_back(arena, chunk) : chunk;
}

/* Takes the first chunk of the superblock. */
static void move_superblock(rig_allocator *arena, rig_chunk *chunk, rig_pool *owner) {
    do {
        chunk = move(arena, chunk, owner)->next;
    } while (chunk && !chunk->mark);
}

/* Says whether a superblock of `bytes` is cut off a free chunk, or the chunk's is used whole. */
static bool yields_superblock(const rig_chunk *chunk, uint64_t bytes) {
    return fills_superblock(chunk) && chunk->bytes >= bytes + SUPERBLOCK_BYTES;
}

/* Moves the first superblock with room for `bytes` from the global arena to a local one. Returns
 * the free chunk that is that room, or NULL. */
RIG_COLD static rig_chunk *adopt_superblock(rig_allocator *arena, rig_pool *local, uint64_t bytes) {
    rig_chunk *chunk = rig_address_tree_find(arena->global.by_address, bytes);
    if (!chunk)
        return NULL;
    if (yields_superblock(chunk, SUPERBLOCK_BYTES)) {
        take(&arena->heap, chunk, SUPERBLOCK_BYTES, true);
        put(&arena->heap, chunk);
    }
    rig_chunk *first = chunk;
    while (!first->mark)
        first = first->previous;
    move_superblock(arena, first, local);
    first->next_listed = arena->adopted;
    arena->adopted = first;
    return chunk;
}

/* Returns a used chunk of `bytes`, or NULL. Needs two spare records. */
RIG_HOT rig_chunk *take_fit(rig_allocator *arena, rig_pool *local, uint64_t bytes) {
    bool large = bytes > SUPERBLOCK_BYTES;
    rig_chunk *chunk = rig_address_tree_find((large ? &arena->global : local)->by_address, bytes);
    if (RIG_UNLIKELY(!chunk && !large))
        chunk = adopt_superblock(arena, local, bytes);
    if (RIG_LIKELY(chunk))
        take(&arena->heap, chunk, bytes, large && yields_superblock(chunk, bytes));
    return chunk;
}

/* RMM does this at construction. Here the first request does, so that a refusal is the result of
 * a replay like any other. */
static rig_status add_region(rig_allocator *arena) {
    uint64_t device_bytes = arena->heap.target->device_bytes;
    uint64_t free_bytes =
        device_bytes - rig_min(device_bytes, rig_heap_usage(&arena->heap).outside_bytes);
    uint64_t bytes =
        arena->size_bytes ? arena->size_bytes : rig_min(free_bytes / 2, arena->limit_bytes);
    if (bytes < SUPERBLOCK_BYTES)
        return RIG_OUT_OF_MEMORY;
    rig_chunk *chunk = NULL;
    rig_status status =
        rig_heap_grow(&arena->heap, &arena->global, bytes - bytes % RMM_GRAIN_BYTES, 0, &chunk);
    if (status == RIG_OK) {
        chunk->mark = true;
        put(&arena->heap, chunk);
    }
    return status;
}

/* Gives the global arena its region, or else every superblock, used or not. */
RIG_COLD static rig_status make_room(rig_allocator *arena) {
    if (!arena->heap.oldest)
        return add_region(arena);
    arena->heap.retries++;
    arena->heap.target->synchronize(arena->heap.target);
    for (rig_chunk *first; (first = arena->adopted);) {
        arena->adopted = first->next_listed;
        move_superblock(arena, first, &arena->global);
    }
    return RIG_OK;
}

static rig_status allocate(rig_allocator *arena, uint64_t requested_bytes, const rig_origin *origin,
                           rig_block *block) {
    if (RIG_UNLIKELY(requested_bytes == 0))
        return rig_grant_nothing(block);
    rig_heap *heap = &arena->heap;
    rig_pool *local = rmm_lists_find(&arena->locals, origin->stream);
    if (RIG_UNLIKELY(!local))
        local = rmm_lists_open(&arena->locals, origin->stream);
    bool can_cut_twice = heap->spare && heap->spare->next;
    if (RIG_UNLIKELY(!local || (!can_cut_twice && !rig_heap_add_spares(heap, 3))))
        return RIG_NO_HOST_MEMORY;

    uint64_t bytes = rig_align_up(requested_bytes, RMM_GRAIN_BYTES);
    rig_chunk *chunk = NULL;
    for (bool retried = false; RIG_UNLIKELY(!(chunk = take_fit(arena, local, bytes)));
         retried = true) {
        rig_status status = retried ? RIG_OUT_OF_MEMORY : make_room(arena);
        if (status != RIG_OK)
            return status;
    }
    return rig_order_hand_out(heap, chunk, origin, block);
}

RIG_COLD static void wait_unless_own(rig_allocator *arena, const rig_chunk *chunk,
                                     rig_stream stream) {
    if (chunk->bytes <= SUPERBLOCK_BYTES && chunk->pool == rmm_lists_find(&arena->locals, stream))
        return;
    rig_target *target = arena->heap.target;
    rig_fence *fence = target->record_fence(target, stream);
    target->wait_fence(target, fence);
    target->destroy_fence(target, fence);
}

static void free_block(rig_allocator *arena, const rig_block *block, const rig_origin *origin) {
    rig_chunk *chunk = rig_order_take_back(&arena->heap, block);
    if (RIG_UNLIKELY(!chunk))
        return;
    if (RIG_UNLIKELY(!arena->heap.target->idle))
        wait_unless_own(arena, chunk, origin->stream);
    give_back(arena, chunk);
}

const rig_allocator_table rig_rmm_arena_allocator = {
    RIG_ALLOCATOR_HEADER,
    .name = "rmm-arena",
    .summary = "RMM's arena: first fit in one fixed region, with superblocks for each stream",
    .kind = RIG_KIND_VERIFIED_MODEL,
    .alignment_bytes = RMM_GRAIN_BYTES,
    .options = options,
    .create = create,
    .destroy = destroy,
    .allocate = allocate,
    .free = free_block,
    .measure = rig_policy_measure,
    .walk = rig_policy_walk,
};
