/* The classic design: a freed buffer is cached whole, and keeps its range of the heap until it is
 * destroyed. Apple does not say where Metal puts a buffer in a heap; the model takes first fit.
 *
 * PyTorch breaks ties between buffers, and between heaps, by object address, for which the model
 * takes the order of creation. So each is indexed by a key: a record whose address is a serial
 * number. A buffer's chunk and its key point at each other by `left` and `previous`. */
#include "../parts/by_address.h"
#include "state.h"

#define MAX_SLACK_BYTES (32 * RIG_MIB)

/* Enters a heap in its pool's index, by its largest gap at page alignment. */
static void list_heap(mps_heap *home) {
    const rig_chunk *gap = rig_address_tree_find(home->gaps, rig_address_tree_largest(home->gaps));
    home->key.bytes = 0;
    if (gap) {
        uint64_t offset = gap->address - home->segment->address;
        uint64_t skipped_bytes = rig_align_up(offset, MPS_PAGE_BYTES) - offset;
        home->key.bytes = gap->bytes - rig_min(gap->bytes, skipped_bytes);
    }
    rig_best_fit_insert(&home->pool->bare.index, &home->key);
}

static void unlist_heap(mps_heap *home) {
    rig_best_fit_remove(&home->pool->bare.index, &home->key);
}

static mps_heap *find_heap(const mps_request *request) {
    return (mps_heap *)rig_best_fit_find(&request->pool->bare.index, request->bytes);
}

/* The pool of a chunk tells a gap from a cached buffer. */
static void put_gap(rig_heap *heap, rig_chunk *gap) {
    gap->pool = &mps_heap_of(gap)->pool->bare;
    rig_by_address_put(heap, &mps_heap_of(gap)->gaps, gap);
}

static bool claim_gap(rig_heap *heap, rig_chunk *chunk, rig_chunk *neighbour) {
    mps_heap *home = mps_heap_of(chunk);
    return neighbour->pool == &home->pool->bare &&
           rig_by_address_claim(heap, &home->gaps, chunk, neighbour);
}

static void cache_buffer(rig_allocator *mps, rig_chunk *chunk) {
    mps_pool *pool = mps_heap_of(chunk)->pool;
    rig_chunk *key = chunk->left;
    key->stamp = pool->lookups;
    rig_best_fit_insert(&pool->cached.index, key);
    rig_heap_mark_free(&mps->heap, chunk);
}

RIG_HOT rig_chunk *uncache_buffer(rig_allocator *mps, mps_pool *pool, rig_chunk *key) {
    rig_best_fit_remove(&pool->cached.index, key);
    pool->free_bytes -= key->bytes;
    rig_heap_mark_used(&mps->heap, key->previous);
    return key->previous;
}

typedef enum { KEEP_HEAP, RELEASE_IF_DEDICATED, RELEASE_HEAP } if_emptied;

/* Destroys a cached buffer, and returns its size. */
static uint64_t destroy_buffer(rig_allocator *mps, mps_pool *pool, rig_chunk *key,
                               if_emptied choice) {
    uint64_t bytes = key->bytes;
    rig_chunk *gap = rig_heap_merge(&mps->heap, uncache_buffer(mps, pool, key), claim_gap);
    rig_heap_return_record(&mps->heap, key);
    mps_heap *home = mps_heap_of(gap);
    unlist_heap(home);
    if (rig_chunk_fills_segment(gap)) {
        if (choice == RELEASE_HEAP || (choice == RELEASE_IF_DEDICATED && home->dedicated)) {
            mps_release_heap(mps, gap);
            return bytes;
        }
        /* A flush reaches heaps only through their buffers, so it will never see this one. */
        mps_set_idle(mps, home, false);
    }
    put_gap(&mps->heap, gap);
    list_heap(home);
    return bytes;
}

/* Destroys the cached buffer, if any, that is the reason why a lookup missed. */
static void make_way(rig_allocator *mps, mps_request *request, rig_chunk *oversize) {
    mps_pool *pool = request->pool;
    if (oversize && !find_heap(request)) {
        destroy_buffer(mps, pool, oversize, KEEP_HEAP);
        request->pressure = false;
    } else if (!oversize && mps->buckets && pool->large) {
        rig_chunk *largest = rig_best_fit_largest(&pool->cached.index);
        if (largest && largest->bytes >= request->bytes - request->bytes / 8)
            destroy_buffer(mps, pool, largest, RELEASE_HEAP);
    }
}

RIG_HOT bool look_up(rig_allocator *mps, mps_request *request, rig_chunk **chunk) {
    if (RIG_UNLIKELY(request->over_limit))
        return false;
    mps_pool *pool = request->pool;
    pool->lookups++;
    rig_chunk *key = rig_best_fit_find(&pool->cached.index, request->bytes);
    if (RIG_UNLIKELY(!key || key->bytes > request->bytes + MAX_SLACK_BYTES)) {
        make_way(mps, request, key);
        return false;
    }
    *chunk = uncache_buffer(mps, pool, key);
    return true;
}

static rig_status add_heap(rig_allocator *mps, const mps_request *request, mps_heap **home) {
    rig_chunk *gap = NULL;
    rig_status status = mps_add_heap(mps, request, &gap);
    if (status == RIG_OK) {
        *home = mps_heap_of(gap);
        put_gap(&mps->heap, gap);
        list_heap(*home);
    }
    return status;
}

static rig_status create_buffer(rig_allocator *mps, mps_request *request, rig_chunk **result) {
    mps_review(mps, request);
    if (request->over_limit)
        return RIG_OUT_OF_MEMORY;
    if (!rig_heap_add_spares(&mps->heap, 3))
        return RIG_NO_HOST_MEMORY;
    mps_heap *home = find_heap(request);
    rig_status status = home ? RIG_OK : add_heap(mps, request, &home);
    if (status != RIG_OK)
        return status;
    rig_chunk *chunk = *result = rig_address_tree_lowest(home->gaps, request->bytes);
    unlist_heap(home);
    rig_by_address_take(&mps->heap, &home->gaps, chunk, request->bytes);
    list_heap(home);

    rig_chunk *key = rig_heap_borrow_record(&mps->heap);
    key->address = ++mps->serials;
    key->bytes = chunk->bytes;
    key->previous = chunk;
    chunk->left = key;
    chunk->pool = &request->pool->cached;
    return RIG_OK;
}

static double mean_age(const mps_pool *pool) {
    uint64_t total = 0;
    uint64_t count = 0;
    for (const rig_chunk *key = rig_best_fit_find(&pool->cached.index, 0); key;
         key = rig_best_fit_after(&pool->cached.index, key)) {
        total += pool->lookups - key->stamp;
        count++;
    }
    return (double)total / (double)count;
}

/* Destroys the older buffers, smallest first, until as many bytes have gone as the device is above
 * the low watermark. */
static void collect(rig_allocator *mps, mps_pool *pool) {
    uint64_t device_bytes = mps_device_bytes(mps);
    uint64_t goal_bytes = device_bytes - rig_min(device_bytes, mps->low_bytes);
    uint64_t gone_bytes = 0;
    while (gone_bytes < goal_bytes && pool->free_bytes) {
        double min_age = mean_age(pool);
        for (rig_chunk *key = rig_best_fit_find(&pool->cached.index, 0), *next;
             key && gone_bytes < goal_bytes; key = next) {
            next = rig_best_fit_after(&pool->cached.index, key);
            if ((double)(pool->lookups - key->stamp) >= min_age)
                gone_bytes += destroy_buffer(mps, pool, key, RELEASE_IF_DEDICATED);
        }
    }
}

/* Destroys the smallest buffer that holds `bytes`, or else the largest ones. Returns whether that
 * many bytes went. */
static bool release_some(rig_allocator *mps, mps_pool *pool, uint64_t bytes) {
    rig_chunk *key = rig_best_fit_find(&pool->cached.index, bytes);
    for (uint64_t gone_bytes = 0; gone_bytes < bytes; key = NULL) {
        if (!key && !(key = rig_best_fit_largest(&pool->cached.index)))
            return false;
        gone_bytes += destroy_buffer(mps, pool, key, RELEASE_HEAP);
    }
    return true;
}

static void flush(rig_allocator *mps) {
    for (mps_pool *pool = mps->pools; pool < mps->pools + MPS_POOLS; pool++)
        release_some(mps, pool, RIG_MAX_BYTES);
}

RIG_COLD static rig_status serve_miss(rig_allocator *mps, mps_request *request, rig_chunk **chunk) {
    if (request->pressure && request->pool->free_bytes > request->bytes)
        collect(mps, request->pool);
    rig_status status = create_buffer(mps, request, chunk);
    if (status == RIG_OUT_OF_MEMORY && look_up(mps, request, chunk))
        return RIG_OK;
    if (status == RIG_OUT_OF_MEMORY && release_some(mps, request->pool, request->bytes))
        status = create_buffer(mps, request, chunk);
    if (status != RIG_OUT_OF_MEMORY)
        return status;
    mps->heap.retries++;
    flush(mps);
    return create_buffer(mps, request, chunk);
}

static rig_status allocate(rig_allocator *mps, mps_request *request, rig_chunk **chunk) {
    return look_up(mps, request, chunk) ? RIG_OK : serve_miss(mps, request, chunk);
}

const mps_design mps_classic = {allocate, cache_buffer, flush};
