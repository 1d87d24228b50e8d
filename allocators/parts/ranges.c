#include "ranges.h"

#include "slots.h"

static void list_hole(rig_chunk *hole) {
    hole->state = RIG_CHUNK_UNMAPPED;
    if (hole->pool->holes)
        rig_best_fit_insert(hole->pool->holes, hole);
    else
        rig_holes_add(&hole->pool->unmapped, hole);
}

static void unlist_hole(rig_heap *heap, rig_chunk *hole) {
    hole->state = RIG_CHUNK_USED;
    if (hole->pool->holes)
        rig_best_fit_remove(hole->pool->holes, hole);
    else
        rig_holes_remove(heap, &hole->pool->unmapped, hole);
}

rig_status rig_range_add(rig_heap *heap, rig_pool *pool, uint64_t bytes, uint64_t page_bytes,
                         rig_chunk **hole) {
    rig_status status = rig_heap_grow(heap, pool, bytes, page_bytes, hole);
    if (status == RIG_OK)
        list_hole(*hole);
    return status;
}

rig_status rig_range_put_page(rig_target *target, rig_segment *range, rig_positions where,
                              rig_page *page) {
    if (!RIG_SLOTS_REACH(range->mappings, range->mapping_count, where.end - 1))
        return RIG_NO_HOST_MEMORY;
    rig_status status = target->map(target, range->address + where.first * range->page_bytes, page);
    for (size_t i = where.first; i < where.end && status == RIG_OK; i++)
        range->mappings[i] =
            (rig_mapping){page, (uint32_t)(i - where.first), (uint32_t)(where.end - 1 - i)};
    return status;
}

rig_status rig_range_add_page(rig_target *target, rig_segment *range, rig_positions where) {
    rig_page *page = NULL;
    rig_status status =
        target->create_page(target, (where.end - where.first) * range->page_bytes, &page);
    if (status != RIG_OK)
        return status;
    status = rig_range_put_page(target, range, where, page);
    if (status != RIG_OK)
        target->destroy_page(target, page);
    return status;
}

rig_chunk *rig_range_claim(rig_heap *heap, rig_chunk *chunk, uint64_t offset, uint64_t bytes) {
    bool hole = chunk->state == RIG_CHUNK_UNMAPPED;
    if (hole)
        unlist_hole(heap, chunk);
    else
        rig_heap_take(heap, chunk);
    rig_chunk *claimed = offset ? rig_heap_cut(heap, chunk, offset) : chunk;
    rig_chunk *ends[] = {offset ? chunk : NULL,
                         bytes < claimed->bytes ? rig_heap_cut(heap, claimed, bytes) : NULL};
    for (size_t i = 0; i < 2; i++) {
        if (ends[i] && hole)
            list_hole(ends[i]);
        else if (ends[i])
            rig_heap_put(heap, ends[i]);
    }
    return claimed;
}

rig_chunk *rig_range_claim_pages(rig_heap *heap, rig_chunk *chunk, rig_positions where) {
    const rig_segment *range = chunk->segment;
    uint64_t address = range->address + where.first * range->page_bytes;
    return rig_range_claim(heap, chunk, address - chunk->address,
                           (where.end - where.first) * range->page_bytes);
}

rig_status rig_range_map(rig_heap *heap, rig_chunk *hole, uint64_t offset, uint64_t bytes,
                         rig_chunk **mapped) {
    if (!rig_heap_add_spares(heap, 3))
        return RIG_NO_HOST_MEMORY;
    rig_segment *range = hole->segment;
    size_t first = (hole->address + offset - range->address) / range->page_bytes;
    for (size_t i = first; i < first + bytes / range->page_bytes; i++) {
        rig_status status = rig_range_add_page(heap->target, range, (rig_positions){i, i + 1});
        if (status != RIG_OK) {
            rig_segment_unmap(heap->target, range, (rig_positions){first, i}, true);
            return status;
        }
    }
    *mapped = rig_heap_free(heap, rig_range_claim(heap, hole, offset, bytes));
    return RIG_OK;
}

rig_chunk *rig_range_make_hole(rig_heap *heap, rig_chunk *chunk) {
    if (rig_chunk_is(chunk->next, RIG_CHUNK_UNMAPPED)) {
        unlist_hole(heap, chunk->next);
        rig_heap_join(heap, chunk);
    }
    if (rig_chunk_is(chunk->previous, RIG_CHUNK_UNMAPPED)) {
        chunk = chunk->previous;
        unlist_hole(heap, chunk);
        rig_heap_join(heap, chunk);
    }
    if (rig_chunk_fills_segment(chunk)) {
        rig_heap_release(heap, chunk);
        return NULL;
    }
    list_hole(chunk);
    return chunk;
}

rig_chunk *rig_range_unmap(rig_heap *heap, rig_chunk *chunk) {
    rig_positions whole = rig_chunk_whole_pages(chunk);
    if (whole.first == whole.end || !rig_heap_add_spares(heap, 2))
        return NULL;
    rig_segment_unmap(heap->target, chunk->segment, whole, true);
    return rig_range_make_hole(heap, rig_range_claim_pages(heap, chunk, whole));
}
