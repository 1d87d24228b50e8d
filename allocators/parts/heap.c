#include "heap.h"

#include "address_tree.h"

#include <stdlib.h>

enum { FIRST_SLAB_CHUNKS = 128, LARGEST_SLAB_CHUNKS = 16384 };

typedef struct rig_slab {
    struct rig_slab *next;
    rig_chunk chunks[];
} rig_slab;

void rig_heap_init(rig_heap *heap, const rig_allocator_setup *setup) {
    *heap = (rig_heap){.target = setup->target, .measured = setup->measured};
}

static bool add_slab(rig_heap *heap) {
    size_t count = heap->chunk_capacity + FIRST_SLAB_CHUNKS;
    if (count > LARGEST_SLAB_CHUNKS)
        count = LARGEST_SLAB_CHUNKS;
    if (heap->measured && !rig_census_reserve(&heap->census, heap->chunk_capacity + count))
        return false;
    rig_slab *slab = calloc(1, sizeof *slab + count * sizeof *slab->chunks);
    if (!slab)
        return false;
    slab->next = heap->slabs;
    heap->slabs = slab;
    while (count--) {
        rig_chunk *chunk = &slab->chunks[count];
        chunk->priority = rig_scatter(++heap->chunk_capacity);
        rig_heap_return_record(heap, chunk);
    }
    return true;
}

bool rig_heap_add_spares(rig_heap *heap, unsigned count) {
    for (const rig_chunk *spare = heap->spare; spare && count; spare = spare->next)
        count--;
    size_t wanted_capacity = heap->chunk_capacity + count;
    while (heap->chunk_capacity < wanted_capacity) {
        if (!add_slab(heap))
            return false;
    }
    return true;
}

rig_status rig_heap_grow(rig_heap *heap, rig_pool *pool, uint64_t bytes, uint64_t page_bytes,
                         rig_chunk **chunk) {
    rig_segment *segment = rig_heap_add_spares(heap, 2) ? malloc(sizeof *segment) : NULL;
    if (!segment)
        return RIG_NO_HOST_MEMORY;
    rig_target *target = heap->target;
    uint64_t address = 0;
    rig_status status = page_bytes ? target->reserve_range(target, bytes, &address)
                                   : target->acquire(target, bytes, &address);
    if (status != RIG_OK) {
        free(segment);
        return status;
    }

    rig_chunk *first = rig_heap_borrow_record(heap);
    *first = (rig_chunk){.address = address,
                         .bytes = bytes,
                         .priority = first->priority,
                         .state = RIG_CHUNK_USED,
                         .pool = pool,
                         .segment = segment};
    *segment = (rig_segment){.address = address,
                             .bytes = bytes,
                             .first = first,
                             .pool = pool,
                             .older = heap->newest,
                             .page_bytes = page_bytes};
    *(heap->newest ? &heap->newest->newer : &heap->oldest) = segment;
    heap->newest = segment;
    pool->segment_count++;
    *chunk = first;
    return RIG_OK;
}

void rig_segment_unmap(rig_target *target, rig_segment *range, rig_positions where, bool destroy) {
    for (size_t i = where.first; i < where.end; i++) {
        rig_mapping mapping = range->mappings[i];
        range->mappings[i] = (rig_mapping){0};
        if (!mapping.page || mapping.below)
            continue;
        target->unmap(target, range->address + i * range->page_bytes, mapping.page);
        if (destroy)
            target->destroy_page(target, mapping.page);
    }
}

static void return_segment(rig_target *target, rig_segment *segment) {
    rig_segment_unmap(target, segment, (rig_positions){0, segment->mapping_count}, true);
    if (segment->page_bytes)
        target->drop_range(target, segment->address, segment->bytes);
    else
        target->release(target, segment->address, segment->bytes);
    free(segment->notes);
    free(segment->mappings);
    free(segment);
}

void rig_heap_release(rig_heap *heap, rig_chunk *chunk) {
    if (chunk->state == RIG_CHUNK_FREE)
        rig_heap_take(heap, chunk);
    rig_segment *segment = chunk->segment;
    *(segment->older ? &segment->older->newer : &heap->oldest) = segment->newer;
    *(segment->newer ? &segment->newer->older : &heap->newest) = segment->older;
    segment->pool->segment_count--;
    if (segment->key) {
        rig_address_tree_remove(&heap->segments_by_address, segment->key);
        rig_heap_return_record(heap, segment->key);
    }
    return_segment(heap->target, segment);
    rig_heap_return_record(heap, chunk);
}

rig_segment *rig_heap_segment_at(rig_heap *heap, uint64_t address) {
    rig_segment *missing = NULL;
    for (rig_segment *segment = heap->newest; segment && !segment->key; segment = segment->older)
        missing = segment;
    for (; missing; missing = missing->newer) {
        if (!rig_heap_can_split(heap))
            return NULL;
        rig_chunk *key = missing->key = rig_heap_borrow_record(heap);
        key->address = missing->address;
        key->segment = missing;
        rig_address_tree_insert(&heap->segments_by_address, key);
    }
    const rig_chunk *key = rig_address_tree_around(heap->segments_by_address, address).below;
    return key ? key->segment : NULL;
}

static bool is_idle(const rig_segment *segment) {
    return segment->first->state == RIG_CHUNK_FREE && rig_chunk_fills_region(segment->first);
}

uint64_t rig_heap_idle_bytes(const rig_heap *heap) {
    uint64_t bytes = 0;
    for (const rig_segment *segment = heap->oldest; segment; segment = segment->newer)
        bytes += is_idle(segment) ? segment->bytes : 0;
    return bytes;
}

void rig_heap_count_free(rig_heap *heap, rig_chunk *chunk) {
    rig_census_add(&heap->census, chunk, rig_chunk_stranded_bytes(chunk));
}

void rig_heap_keep_pool(rig_heap *heap, rig_pool *pool, bool kept) {
    if (pool->kept == kept)
        return;
    pool->kept = kept;
    for (rig_chunk *chunk = rig_best_fit_find(&pool->index, 0); chunk && heap->measured;
         chunk = rig_best_fit_after(&pool->index, chunk)) {
        rig_census_remove(&heap->census, chunk);
        rig_heap_count_free(heap, chunk);
    }
}

void rig_heap_clear(rig_heap *heap) {
    for (rig_segment *segment = heap->newest, *older; segment; segment = older) {
        older = segment->older;
        return_segment(heap->target, segment);
    }
    for (rig_slab *slab = heap->slabs, *next; slab; slab = next) {
        next = slab->next;
        free(slab);
    }
    rig_census_clear(&heap->census);
    *heap = (rig_heap){0};
}

rig_positions rig_chunk_whole_pages(const rig_chunk *chunk) {
    const rig_segment *range = chunk->segment;
    if (chunk->bytes < range->page_bytes)
        return (rig_positions){0};
    uint64_t offset = chunk->address - range->address;
    size_t first = rig_round_up(offset, range->page_bytes) / range->page_bytes;
    size_t end = (offset + chunk->bytes) / range->page_bytes;
    if (range->mappings[first].below)
        first += range->mappings[first].above + 1;
    if (range->mappings[end - 1].above)
        end -= range->mappings[end - 1].below + 1;
    return first < end ? (rig_positions){first, end} : (rig_positions){0};
}

uint64_t rig_chunk_stranded_bytes(const rig_chunk *chunk) {
    if (chunk->pool->kept)
        return chunk->bytes;
    uint64_t page_bytes = chunk->segment->page_bytes;
    if (!page_bytes)
        return rig_chunk_fills_segment(chunk) ? 0 : chunk->bytes;
    rig_positions whole = rig_chunk_whole_pages(chunk);
    return chunk->bytes - (whole.end - whole.first) * page_bytes;
}

static bool has_memory(const rig_chunk *chunk) {
    return chunk->state != RIG_CHUNK_UNMAPPED && chunk->state != RIG_CHUNK_VACATED;
}

/* Visits a run of mapped chunks as one segment. Returns the chunk after the run. */
static const rig_chunk *walk_mapped_run(const rig_chunk *first,
                                        uint64_t (*stranded_bytes)(const rig_chunk *chunk),
                                        rig_span_visitor *visit, void *context) {
    static const rig_span_kind kinds[] = {[RIG_CHUNK_USED] = RIG_SPAN_USED,
                                          [RIG_CHUNK_FREE] = RIG_SPAN_FREE,
                                          [RIG_CHUNK_PENDING] = RIG_SPAN_PENDING};
    rig_span run = {.kind = RIG_SPAN_SEGMENT, .address = first->address};
    const rig_chunk *end = first;
    for (; end && has_memory(end); end = end->next)
        run.bytes += end->bytes;
    visit(context, &run);
    for (const rig_chunk *chunk = first; chunk != end; chunk = chunk->next) {
        bool is_free = chunk->state == RIG_CHUNK_FREE;
        visit(context, &(rig_span){kinds[chunk->state], chunk->address, chunk->bytes,
                                   is_free ? stranded_bytes(chunk) : 0});
    }
    return end;
}

void rig_heap_walk(const rig_heap *heap, rig_span_visitor *visit, void *context) {
    rig_heap_walk_with(heap, rig_chunk_stranded_bytes, visit, context);
}

void rig_heap_walk_with(const rig_heap *heap, uint64_t (*stranded_bytes)(const rig_chunk *chunk),
                        rig_span_visitor *visit, void *context) {
    for (const rig_segment *segment = heap->oldest; segment; segment = segment->newer) {
        for (const rig_chunk *chunk = segment->first; chunk;)
            chunk = has_memory(chunk) ? walk_mapped_run(chunk, stranded_bytes, visit, context)
                                      : chunk->next;
    }
}
