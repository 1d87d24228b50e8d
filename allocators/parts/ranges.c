#include "ranges.h"

#include "slots.h"

static void list_hole(rig_chunk *hole) {
    rig_chunk *lower = NULL;
    rig_chunk **link = &hole->pool->unmapped;
    while (*link && (*link)->address < hole->address) {
        lower = *link;
        link = &lower->right;
    }
    hole->state = RIG_CHUNK_UNMAPPED;
    hole->left = lower;
    hole->right = *link;
    if (hole->right)
        hole->right->left = hole;
    *link = hole;
}

static void unlist_hole(rig_chunk *hole) {
    *(hole->left ? &hole->left->right : &hole->pool->unmapped) = hole->right;
    if (hole->right)
        hole->right->left = hole->left;
    hole->state = RIG_CHUNK_USED;
}

rig_status rig_range_add(rig_heap *heap, rig_pool *pool, uint64_t bytes, uint64_t page_bytes,
                         rig_chunk **hole) {
    rig_status status = rig_heap_grow(heap, pool, bytes, page_bytes, hole);
    if (status == RIG_OK)
        list_hole(*hole);
    return status;
}

static void remove_pages(rig_target *target, rig_segment *range, size_t first, size_t end) {
    for (size_t i = first; i < end; i++) {
        target->unmap(target, range->address + i * range->page_bytes, range->pages[i]);
        target->destroy_page(target, range->pages[i]);
        range->pages[i] = NULL;
    }
}

static rig_status add_page(rig_target *target, rig_segment *range, size_t position) {
    if (!RIG_SLOTS_REACH(range->pages, range->page_capacity, position))
        return RIG_NO_HOST_MEMORY;
    rig_page *page = NULL;
    rig_status status = target->create_page(target, range->page_bytes, &page);
    if (status != RIG_OK)
        return status;
    status = target->map(target, range->address + position * range->page_bytes, page);
    if (status == RIG_OK)
        range->pages[position] = page;
    else
        target->destroy_page(target, page);
    return status;
}

rig_status rig_range_map(rig_heap *heap, rig_chunk *hole, uint64_t offset, uint64_t bytes,
                         rig_chunk **mapped) {
    if (!rig_heap_add_spares(heap, 3))
        return RIG_NO_HOST_MEMORY;
    rig_segment *range = hole->segment;
    size_t first = (hole->address + offset - range->address) / range->page_bytes;
    for (size_t i = first; i < first + bytes / range->page_bytes; i++) {
        rig_status status = add_page(heap->target, range, i);
        if (status != RIG_OK) {
            remove_pages(heap->target, range, first, i);
            return status;
        }
    }
    if (offset)
        hole = rig_heap_cut(heap, hole, offset);
    else
        unlist_hole(hole);
    if (bytes < hole->bytes)
        list_hole(rig_heap_cut(heap, hole, bytes));
    *mapped = rig_heap_free(heap, hole);
    return RIG_OK;
}

/* Turns a chunk whose pages are gone into a hole, merged with the holes beside it. */
static void make_hole(rig_heap *heap, rig_chunk *chunk) {
    if (rig_chunk_is(chunk->next, RIG_CHUNK_UNMAPPED)) {
        unlist_hole(chunk->next);
        rig_heap_join(heap, chunk);
    }
    if (rig_chunk_is(chunk->previous, RIG_CHUNK_UNMAPPED)) {
        chunk = chunk->previous;
        unlist_hole(chunk);
        rig_heap_join(heap, chunk);
    }
    if (rig_chunk_fills_segment(chunk))
        rig_heap_release(heap, chunk);
    else
        list_hole(chunk);
}

void rig_range_unmap(rig_heap *heap, rig_chunk *chunk) {
    rig_segment *range = chunk->segment;
    uint64_t offset = chunk->address - range->address;
    size_t first = rig_round_up(offset, range->page_bytes) / range->page_bytes;
    size_t end = (offset + chunk->bytes) / range->page_bytes;
    if (first >= end || !rig_heap_add_spares(heap, 2))
        return;
    remove_pages(heap->target, range, first, end);

    rig_heap_take(heap, chunk);
    if (first * range->page_bytes > offset) {
        chunk = rig_heap_cut(heap, chunk, first * range->page_bytes - offset);
        rig_heap_put(heap, chunk->previous);
    }
    if (chunk->bytes > (end - first) * range->page_bytes)
        rig_heap_split(heap, chunk, (end - first) * range->page_bytes);
    make_hole(heap, chunk);
}

void rig_range_unmap_idle(rig_heap *heap, rig_pool *pool) {
    /* The ends that an unmapping leaves are smaller than the chunk, so they sort behind us. */
    for (rig_chunk *chunk = rig_best_fit_find(&pool->index, 0), *next; chunk; chunk = next) {
        next = rig_best_fit_after(&pool->index, chunk);
        if (chunk->segment->page_bytes)
            rig_range_unmap(heap, chunk);
    }
}
