/* rmm-pool: a model of the pool resource of RMM, the memory manager of RAPIDS.
 *
 * Algorithm. Sizes are rounded to 256 bytes. Each stream has a list of free blocks. A request takes
 * the best fit of its own list, lowest address first; failing that, of the first other list that
 * has one; failing that, it merges the other lists into its own. Splits are exact, and a free
 * merges with its neighbours on the list of the stream that frees it. The pool at least doubles
 * when it grows, or takes half of what is left below its maximum.
 *
 * Source. The pool in cpp/src/mr/detail of rapidsai/rmm, 26.06. `allocrig verify` checks the model,
 * address by address, against a log of the real allocator.
 *
 * Worst case. An expected O(log n), where the original takes linear time; a request that no list
 * holds moves the other lists' blocks. Doubling leaves up to half of the pool unused, and memory
 * never goes back. */
#include "pool.h"

static const rig_option options[] = {RMM_POOL_OPTIONS, {0}};

static rmm_pool *pool_of(rig_allocator *allocator) {
    return (rmm_pool *)allocator;
}

rig_status rmm_pool_check(const rig_value *values, rig_message *why) {
    if (values[RMM_INITIAL].number % RMM_GRAIN_BYTES ||
        values[RMM_MAXIMUM].number % RMM_GRAIN_BYTES)
        return rig_refuse(why, "initial and maximum must be multiples of 256 bytes");
    if (values[RMM_MAXIMUM].given && values[RMM_INITIAL].number > values[RMM_MAXIMUM].number)
        return rig_refuse(why, "initial must not be above maximum");
    return RIG_OK;
}

rig_status rmm_pool_create(const rig_allocator_setup *setup, size_t bytes,
                           rig_allocator **allocator) {
    rig_status status = rig_policy_create(setup, bytes, allocator);
    if (status != RIG_OK)
        return status;
    rmm_pool *pool = pool_of(*allocator);
    const rig_value *values = setup->values;
    pool->initial_bytes = values[RMM_INITIAL].number;
    pool->maximum_bytes = values[RMM_MAXIMUM].given ? values[RMM_MAXIMUM].number : RIG_UNLIMITED;
    pool->reclaims = values[RMM_RECLAIM].flag;
    return RIG_OK;
}

static rig_status create(const rig_allocator_setup *setup, rig_allocator **allocator,
                         rig_message *why) {
    (void)why;
    return rmm_pool_create(setup, sizeof(rmm_pool), allocator);
}

void rmm_pool_destroy(rig_allocator *allocator) {
    rmm_lists_clear(&pool_of(allocator)->lists);
    rig_policy_destroy(allocator);
}

static inline bool claim_on_list(rig_heap *heap, rig_chunk *chunk, rig_chunk *neighbour) {
    return neighbour->pool == chunk->pool && rig_claim_any(heap, chunk, neighbour);
}

RIG_HOT void put_on_list(rmm_pool *pool, rig_pool *list, rig_chunk *chunk) {
    rmm_lists_note_gain(&pool->lists, list);
    chunk->pool = list;
    rig_heap_put(&pool->heap, rig_heap_merge(&pool->heap, chunk, claim_on_list));
}

static rig_status add_piece(rmm_pool *pool, rig_pool *list, uint64_t bytes) {
    rig_chunk *chunk = NULL;
    rig_status status = rig_heap_grow(&pool->heap, list, bytes, 0, &chunk);
    if (status == RIG_OK) {
        rmm_lists_note_gain(&pool->lists, list);
        rig_heap_put(&pool->heap, chunk);
    }
    return status;
}

/* RMM takes this piece at construction. Here the first request does, so that a refusal is the
 * result of a replay like any other. */
static rig_status add_initial_piece(rmm_pool *pool) {
    rig_pool *list = rmm_lists_open(&pool->lists, 0);
    rig_status status = list ? add_piece(pool, list, pool->initial_bytes) : RIG_NO_HOST_MEMORY;
    if (status == RIG_OK)
        pool->initial_bytes = 0;
    return status;
}

/* Halving leaves pieces of any size, and RMM rounds what is left up. */
static uint64_t headroom_bytes(const rmm_pool *pool) {
    uint64_t maximum_bytes = rig_min(pool->maximum_bytes, RIG_MAX_BYTES);
    uint64_t used_bytes = rig_min(rig_heap_usage(&pool->heap).reserved_bytes, maximum_bytes);
    return rig_align_up(maximum_bytes - used_bytes, RMM_GRAIN_BYTES);
}

/* Releases whole pieces, in order of address, until there is room below the maximum. */
static void reclaim(rmm_pool *pool, const rig_pool *list, uint64_t bytes) {
    pool->heap.retries++;
    while (headroom_bytes(pool) < bytes) {
        rig_chunk *lowest = NULL;
        for (const rig_segment *piece = pool->heap.oldest; piece; piece = piece->newer) {
            rig_chunk *chunk = piece->first;
            if (chunk->state == RIG_CHUNK_FREE && chunk->pool == list &&
                rig_chunk_fills_segment(chunk) && (!lowest || chunk->address < lowest->address))
                lowest = chunk;
        }
        if (!lowest)
            return;
        rig_heap_release(&pool->heap, lowest);
    }
}

static rig_status grow(rmm_pool *pool, rig_pool *list, uint64_t bytes) {
    if (pool->reclaims && headroom_bytes(pool) < bytes && bytes <= pool->maximum_bytes)
        reclaim(pool, list, bytes);
    if (headroom_bytes(pool) < bytes)
        return RIG_OUT_OF_MEMORY;
    uint64_t wanted_bytes = pool->maximum_bytes == RIG_UNLIMITED
                                ? rig_heap_usage(&pool->heap).reserved_bytes
                                : headroom_bytes(pool) / 2;
    for (;; wanted_bytes /= 2) {
        rig_status status = add_piece(pool, list, rig_max(wanted_bytes, bytes));
        if (status != RIG_OUT_OF_MEMORY || wanted_bytes <= bytes)
            return status;
    }
}

/* Returns the best fit of the first other list that has one, or NULL. */
static rig_chunk *borrow(rmm_pool *pool, rig_stream stream, uint64_t bytes) {
    rig_stream donor = rmm_lists_first_fit(&pool->lists, bytes, stream);
    if (donor == RIG_NO_STREAM)
        return NULL;
    rig_order_streams(pool->heap.target, donor, stream);
    return rig_best_fit_find(&pool->lists.by_stream[donor]->index, bytes);
}

/* Moves the other lists into the stream's own until that has a fit, which it returns, or NULL. */
static rig_chunk *gather(rmm_pool *pool, rig_stream stream, uint64_t bytes) {
    rig_pool *own = pool->lists.by_stream[stream];
    rig_chunk *fit = NULL;
    for (rig_stream donor;
         !fit && (donor = rmm_lists_first_fit(&pool->lists, 1, stream)) != RIG_NO_STREAM;) {
        const rig_pool *list = pool->lists.by_stream[donor];
        rig_order_streams(pool->heap.target, donor, stream);
        for (rig_chunk *chunk; (chunk = rig_best_fit_largest(&list->index));) {
            rig_heap_take(&pool->heap, chunk);
            put_on_list(pool, own, chunk);
        }
        fit = rig_best_fit_find(&own->index, bytes);
    }
    return fit;
}

/* Finds a free chunk, on whichever list, and makes sure that it can be split. */
RIG_COLD static rig_status search_slowly(rmm_pool *pool, rig_stream stream, uint64_t bytes,
                                         rig_chunk **chunk) {
    rig_pool *own = rmm_lists_open(&pool->lists, stream);
    if (!own || !rig_heap_can_split(&pool->heap))
        return RIG_NO_HOST_MEMORY;
    rig_status status = pool->initial_bytes ? add_initial_piece(pool) : RIG_OK;
    if (status != RIG_OK || (*chunk = rig_best_fit_find(&own->index, bytes)) ||
        (*chunk = borrow(pool, stream, bytes)) || (*chunk = gather(pool, stream, bytes)))
        return status;
    status = grow(pool, own, bytes);
    *chunk = rig_best_fit_find(&own->index, bytes);
    return status;
}

rig_status rmm_pool_allocate(rig_allocator *allocator, uint64_t requested_bytes,
                             const rig_origin *origin, rig_block *block) {
    if (RIG_UNLIKELY(requested_bytes == 0))
        return rig_grant_nothing(block);
    rmm_pool *pool = pool_of(allocator);
    uint64_t bytes = rig_align_up(requested_bytes, RMM_GRAIN_BYTES);
    const rig_pool *own = rmm_lists_find(&pool->lists, origin->stream);
    rig_chunk *chunk = own ? rig_best_fit_find(&own->index, bytes) : NULL;
    if (RIG_UNLIKELY(!chunk || !pool->heap.spare)) {
        rig_chunk *found = NULL;
        rig_status status = search_slowly(pool, origin->stream, bytes, &found);
        if (status != RIG_OK)
            return status;
        chunk = found;
    }
    rig_heap_take(&pool->heap, chunk);
    if (chunk->bytes > bytes)
        rig_heap_split(&pool->heap, chunk, bytes);
    chunk->stream = origin->stream;
    *block = rig_chunk_block(chunk);
    return RIG_OK;
}

void rmm_pool_free(rig_allocator *allocator, const rig_block *block, const rig_origin *origin) {
    rmm_pool *pool = pool_of(allocator);
    rig_chunk *chunk = block->handle;
    if (RIG_UNLIKELY(!chunk))
        return;
    if (RIG_UNLIKELY(origin->stream != chunk->stream) &&
        rmm_lists_open(&pool->lists, origin->stream))
        rmm_change_stream(&pool->heap, chunk, origin->stream);
    put_on_list(pool, pool->lists.by_stream[chunk->stream], chunk);
}

const rig_allocator_table rig_rmm_pool_allocator = {
    RIG_ALLOCATOR_HEADER,
    .name = "rmm-pool",
    .summary = "RMM's pool: best fit, with a free list for each stream, in a pool that doubles",
    .kind = RIG_KIND_VERIFIED_MODEL,
    .alignment_bytes = RMM_GRAIN_BYTES,
    .options = options,
    .create = create,
    .destroy = rmm_pool_destroy,
    .allocate = rmm_pool_allocate,
    .free = rmm_pool_free,
    .check = rmm_pool_check,
    .measure = rig_policy_measure,
    .walk = rig_policy_walk,
};
