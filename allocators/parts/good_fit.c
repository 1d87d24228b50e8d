#include "good_fit.h"

void rig_good_fit_release_idle(rig_heap *heap, rig_pool *pool) {
    unsigned bin = 0; /* No chunk has 0 bytes, so this one is empty. */
    for (rig_chunk *chunk; (chunk = rig_best_fit_above(&pool->index, bin));) {
        bin = chunk->bin;
        /* The unseen chunks are the newest, so they come first. */
        for (rig_chunk *older; chunk && rig_chunk_tier(chunk) == RIG_TIER_UNSEEN; chunk = older) {
            older = chunk->right;
            if (rig_chunk_fills_segment(chunk))
                rig_heap_release(heap, chunk);
            else
                rig_chunk_set_tier(chunk, RIG_TIER_STRANDED);
        }
    }
}

rig_status rig_good_fit_grow(rig_heap *heap, rig_pool *pool, uint64_t wanted_bytes,
                             uint64_t needed_bytes, rig_chunk **chunk) {
    rig_status status = rig_heap_grow(heap, pool, wanted_bytes, 0, chunk);
    if (status == RIG_OUT_OF_MEMORY && needed_bytes < wanted_bytes)
        status = rig_heap_grow(heap, pool, needed_bytes, 0, chunk);
    if (status != RIG_OUT_OF_MEMORY)
        return status;
    heap->retries++;
    rig_good_fit_release_idle(heap, pool);
    return rig_heap_grow(heap, pool, needed_bytes, 0, chunk);
}
