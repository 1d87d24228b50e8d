/* The placement design: PyTorch chooses offsets itself. Blocks are split to size, and merged only
 * when no single free block is large enough. */
#include "../parts/address_tree.h"
#include "state.h"

/* A smaller remainder goes with the block. */
static uint64_t min_remainder_bytes(const mps_pool *pool) {
    return pool->large ? RIG_MIB : MPS_ALIGNMENT_BYTES;
}

static void resize_key(rig_chunk *key, uint64_t bytes) {
    key->bytes = bytes;
    rig_address_tree_resized(key);
}

/* A free only lists its heap, and the next search of the pool's trees brings the keys up to date.
 */
RIG_HOT void note_change(mps_heap *home) {
    if (RIG_LIKELY(home->changed))
        return;
    home->changed = true;
    home->next_changed = home->pool->changed;
    home->pool->changed = home;
}

static void update_keys(mps_pool *pool) {
    for (mps_heap *home; (home = pool->changed);) {
        pool->changed = home->next_changed;
        home->changed = false;
        resize_key(&home->key, home->segment->bytes - home->used_bytes);
        resize_key(&home->idle_key, home->idle);
    }
}

static void free_block(rig_allocator *mps, rig_chunk *chunk) {
    mps_heap *home = mps_heap_of(chunk);
    note_change(home);
    chunk->pool = &home->pool->cached;
    rig_heap_put(&mps->heap, chunk);
}

/* Takes a free chunk and as many of those after it as make up `bytes`, as one. */
static rig_chunk *take_run(rig_heap *heap, rig_chunk *first, uint64_t bytes) {
    rig_heap_take(heap, first);
    while (first->bytes < bytes) {
        rig_heap_take(heap, first->next);
        rig_heap_join(heap, first);
    }
    return first;
}

/* Returns the start of the heap's lowest run of free chunks that holds `bytes`, or NULL. */
static rig_chunk *find_run_in(mps_heap *home, uint64_t bytes) {
    rig_chunk *first = home->segment->first;
    uint64_t run_bytes = 0;
    uint64_t max_run_bytes = 0;
    for (rig_chunk *chunk = first; chunk; chunk = chunk->next) {
        bool is_free = chunk->state == RIG_CHUNK_FREE;
        first = is_free ? first : chunk->next;
        run_bytes = is_free ? run_bytes + chunk->bytes : 0;
        if (run_bytes >= bytes)
            return first;
        max_run_bytes = rig_max(max_run_bytes, run_bytes);
    }
    resize_key(&home->key, max_run_bytes);
    return NULL;
}

/* The same for the oldest heap that has such a run. */
static rig_chunk *find_run(mps_pool *pool, uint64_t bytes) {
    update_keys(pool);
    rig_chunk *first = NULL;
    for (const rig_chunk *key; !first && (key = rig_address_tree_find(pool->by_run, bytes));)
        first = find_run_in(mps_heap_of(key), bytes);
    return first;
}

RIG_HOT rig_chunk *look_up(rig_allocator *mps, const mps_request *request) {
    if (RIG_UNLIKELY(request->over_limit))
        return NULL;
    const mps_pool *pool = request->pool;
    rig_chunk *chunk = rig_best_fit_find(&pool->cached.index, request->bytes);
    /* A block whose buffer can be used as it is wins over a better fit that needs a new one. */
    if (!chunk || chunk->bytes - request->bytes >= min_remainder_bytes(pool)) {
        rig_chunk *bare = rig_best_fit_find(&pool->bare.index, request->bytes);
        if (bare && (!chunk || rig_chunk_precedes(bare, chunk->bytes, chunk->address)))
            chunk = bare;
    }
    if (!chunk)
        chunk = find_run(request->pool, request->bytes);
    return chunk ? take_run(&mps->heap, chunk, request->bytes) : NULL;
}

/* `pool` may be NULL. */
static mps_heap *oldest_idle(mps_pool *pool) {
    if (!pool)
        return NULL;
    update_keys(pool);
    for (rig_chunk *key; (key = rig_address_tree_find(pool->by_idleness, 1)); resize_key(key, 0)) {
        if (mps_heap_of(key)->idle)
            return mps_heap_of(key);
    }
    return NULL;
}

/* Releases idle heaps, oldest first, until `wanted_bytes` have gone. Returns whether any went. */
static bool release_idle(rig_allocator *mps, mps_pool *pool, uint64_t wanted_bytes) {
    uint64_t gone_bytes = 0;
    while (gone_bytes < wanted_bytes) {
        mps_heap *home = oldest_idle(pool);
        mps_heap *other = oldest_idle(pool->twin);
        if (!home || (other && other->key.address < home->key.address))
            home = other;
        if (!home)
            break;
        const rig_segment *segment = home->segment;
        gone_bytes += segment->bytes;
        home->pool->free_bytes -= segment->bytes;
        rig_address_tree_remove(&home->pool->by_run, &home->key);
        rig_address_tree_remove(&home->pool->by_idleness, &home->idle_key);
        mps_release_heap(mps, take_run(&mps->heap, segment->first, segment->bytes));
    }
    return gone_bytes > 0;
}

static void flush(rig_allocator *mps) {
    for (mps_pool *pool = mps->pools; pool < mps->pools + MPS_POOLS; pool++)
        release_idle(mps, pool, RIG_UNLIMITED);
}

static rig_status add_heap(rig_allocator *mps, mps_request *request, rig_chunk **chunk) {
    mps_review(mps, request);
    rig_status status = mps_add_heap(mps, request, chunk);
    if (status == RIG_OK) {
        mps_heap *home = mps_heap_of(*chunk);
        home->idle_key = home->key;
        rig_address_tree_insert(&home->pool->by_run, &home->key);
        rig_address_tree_insert(&home->pool->by_idleness, &home->idle_key);
        note_change(home);
        request->pool->free_bytes += (*chunk)->bytes;
    }
    return status;
}

RIG_COLD static rig_status serve_miss(rig_allocator *mps, mps_request *request, rig_chunk **chunk) {
    uint64_t device_bytes = mps_device_bytes(mps);
    const mps_pool *pool = request->pool;
    if (request->pressure && pool->free_bytes + pool->twin->free_bytes > request->bytes &&
        device_bytes >= mps->low_bytes)
        release_idle(mps, request->pool, device_bytes - mps->low_bytes);
    rig_status status = add_heap(mps, request, chunk);
    if (status != RIG_OUT_OF_MEMORY)
        return status;
    if ((*chunk = look_up(mps, request)))
        return RIG_OK;
    if (release_idle(mps, request->pool, request->bytes))
        status = add_heap(mps, request, chunk);
    if (status != RIG_OUT_OF_MEMORY)
        return status;
    mps->heap.retries++;
    flush(mps);
    mps_review(mps, request);
    return (*chunk = look_up(mps, request)) ? RIG_OK : add_heap(mps, request, chunk);
}

static rig_status allocate(rig_allocator *mps, mps_request *request, rig_chunk **result) {
    if (RIG_UNLIKELY(!rig_heap_can_split(&mps->heap)))
        return RIG_NO_HOST_MEMORY;
    *result = look_up(mps, request);
    rig_status status = RIG_LIKELY(*result) ? RIG_OK : serve_miss(mps, request, result);
    if (RIG_UNLIKELY(status != RIG_OK))
        return status;
    rig_chunk *chunk = *result;
    mps_pool *pool = request->pool;
    if (chunk->bytes - request->bytes >= min_remainder_bytes(pool)) {
        chunk->pool = &pool->bare;
        rig_heap_split(&mps->heap, chunk, request->bytes);
    }
    pool->free_bytes -= chunk->bytes;
    return RIG_OK;
}

const mps_design mps_placement = {allocate, free_block, flush};
