#include "idle.h"

#include "ranges.h"

static bool is_releasable(const rig_chunk *chunk) {
    if (!chunk->segment->page_bytes)
        return rig_chunk_fills_segment(chunk);
    rig_positions whole = rig_chunk_whole_pages(chunk);
    return whole.first < whole.end;
}

void rig_idle_review(rig_pool *pool) {
    rig_best_fit *index = &pool->index;
    for (uint64_t bytes = 0;;) {
        rig_chunk *chunk = rig_best_fit_from_tier(index, bytes, 0, RIG_TIER_UNSEEN);
        if (!chunk)
            return;
        bytes = chunk->bytes;
        rig_best_fit_remove(index, chunk);
        rig_best_fit_insert_as(index, chunk,
                               is_releasable(chunk) ? RIG_TIER_RELEASABLE : RIG_TIER_STRANDED);
        if (!pool->holes)
            rig_holes_note_freed(chunk);
    }
}

rig_chunk *rig_idle_first(rig_pool *pool, uint64_t bytes) {
    rig_idle_review(pool);
    return rig_best_fit_from_tier(&pool->index, bytes, 0, RIG_TIER_RELEASABLE);
}

rig_chunk *rig_idle_after(const rig_pool *pool, const rig_chunk *chunk) {
    return rig_best_fit_from_tier(&pool->index, chunk->bytes, rig_chunk_rank(chunk) + 1,
                                  RIG_TIER_RELEASABLE);
}

void rig_idle_release_regions(rig_heap *heap, rig_pool *pool) {
    for (rig_chunk *chunk = rig_idle_first(pool, 0), *next; chunk; chunk = next) {
        next = rig_idle_after(pool, chunk);
        if (rig_chunk_fills_region(chunk))
            rig_heap_release(heap, chunk);
    }
}

void rig_idle_release_pages(rig_heap *heap, rig_pool *pool) {
    /* The ends that an unmapping leaves are smaller than the chunk, so they sort behind us. */
    for (rig_chunk *chunk = rig_idle_first(pool, 0), *next; chunk; chunk = next) {
        next = rig_idle_after(pool, chunk);
        if (chunk->segment->page_bytes)
            rig_range_unmap(heap, chunk);
    }
}
