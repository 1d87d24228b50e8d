/* The bins of best_fit.h as plain lists, newest first, so that every step takes constant time.
 *
 * A list is a tree with only right children, so rig_heap_take serves both. The searches of
 * best_fit.h, and whatever uses them, do not apply to a pool that is filled this way. */
#ifndef ALLOCRIG_PARTS_GOOD_FIT_H
#define ALLOCRIG_PARTS_GOOD_FIT_H

#include "heap.h"

/* Takes the place of rig_heap_put. */
RIG_HOT void rig_good_fit_put(rig_heap *heap, rig_chunk *chunk) {
    unsigned bin = rig_bin_of(chunk->bytes);
    rig_chunk **link = &chunk->pool->index.roots[bin];
    rig_best_fit_open_bin(&chunk->pool->index, bin);
    chunk->bin = (uint16_t)bin;
    rig_chunk_set_tier(chunk, RIG_TIER_UNSEEN);
    chunk->left = NULL;
    chunk->right = *link;
    chunk->link = link;
    if (chunk->right)
        chunk->right->link = &chunk->right;
    *link = chunk;
    rig_heap_mark_free(heap, chunk);
}

/* Returns the newest chunk of the request's own bin if that is large enough, or else the newest of
 * the next bin in use, or NULL. */
RIG_HOT rig_chunk *rig_good_fit_find(const rig_pool *pool, uint64_t bytes) {
    unsigned bin = rig_bin_of(bytes);
    rig_chunk *newest = pool->index.roots[bin];
    return newest && newest->bytes >= bytes ? newest : rig_best_fit_above(&pool->index, bin);
}

/* Returns the smallest size of chunk that a search for `bytes` cannot overlook. */
static inline uint64_t rig_good_fit_sure_bytes(uint64_t bytes) {
    unsigned shift = rig_bin_shift(bytes);
    return (((bytes - 1) >> shift) + 1) << shift;
}

/* Releases the pool's regions that are wholly free. Like idle.h, it looks at each chunk once. */
void rig_good_fit_release_idle(rig_heap *heap, rig_pool *pool);

/* As rig_heap_grow, with a region of `wanted_bytes`. If that is refused it settles for
 * `needed_bytes`, and at last releases the idle regions to make room for those. */
rig_status rig_good_fit_grow(rig_heap *heap, rig_pool *pool, uint64_t wanted_bytes,
                             uint64_t needed_bytes, rig_chunk **chunk);

#endif
