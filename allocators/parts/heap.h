/* Segments from the target, cut into chunks that split and merge.
 *
 * A heap holds all of an allocator's segments. Each segment belongs to one pool, and each pool has
 * an index of its free chunks. A policy decides which chunk to take, when to split and when to
 * grow; the mechanics are here. */
#ifndef ALLOCRIG_PARTS_HEAP_H
#define ALLOCRIG_PARTS_HEAP_H

#include "best_fit.h"
#include "census.h"
#include "chunk.h"
#include "holes.h"

#include <allocrig/allocator.h>

/* What lies behind one position of a range. A page may cover several. */
typedef struct {
    rig_page *page;
    uint32_t below, above; /* The positions on either side that the same page covers. */
} rig_mapping;

/* The positions from `first` up to, but without, `end`. */
typedef struct {
    size_t first, end;
} rig_positions;

typedef struct rig_segment rig_segment;
struct rig_segment {
    uint64_t address, bytes;
    rig_chunk *first;      /* Never changes: splits and merges keep the lower chunk. */
    struct rig_pool *pool; /* The one that it was made for. */
    rig_segment *older, *newer;
    /* 0 for a region. Otherwise it is a range (ranges.h), with a position every `page_bytes`. */
    uint64_t page_bytes;
    rig_mapping *mappings; /* By position, as far as `mapping_count`. */
    size_t mapping_count;
    rig_chunk *key; /* NULL, or its entry in the heap's `segments_by_address`. */
    void *notes; /* NULL, or the policy's own record, from malloc. It is freed with the segment. */
};

typedef struct rig_heap {
    rig_target *target;
    rig_chunk *spare; /* Unused chunk records, linked by `next`. */
    bool measured;
    rig_stream last_stream; /* See order.h. */
    uint64_t retries;       /* For the policy to count. */
    rig_census census;
    rig_segment *oldest, *newest;
    rig_chunk *segments_by_address; /* As of the last rig_heap_segment_at. */
    struct rig_slab *slabs;
    size_t chunk_capacity;
} rig_heap;

/* All zeroes is an empty pool. */
typedef struct rig_pool {
    bool kept; /* A flush does not release it, so all its free bytes are stranded. */
    size_t segment_count;
    rig_hole_index unmapped;      /* The holes in its ranges. */
    rig_best_fit *holes;          /* If it is set, they are in this index instead. */
    struct rig_pool *next_listed; /* These three are for lists of the policy's own. */
    uint8_t list;
    bool listed;
    rig_chunk *loose; /* NULL, or a free chunk that the policy keeps out of `index` for now. */
    rig_best_fit index;
    rig_chunk *by_address; /* The address tree of a policy that uses one in place of `index`. */
} rig_pool;

void rig_heap_init(rig_heap *heap, const rig_allocator_setup *setup);
/* Returns every segment to the target and frees all records. */
void rig_heap_clear(rig_heap *heap);

/* Makes sure that `count` splits will succeed. Returns false if the host has no memory for it. */
bool rig_heap_add_spares(rig_heap *heap, unsigned count);

/* The same for one split, at the cost of one test. */
RIG_HOT bool rig_heap_can_split(rig_heap *heap) {
    return RIG_LIKELY(heap->spare) || rig_heap_add_spares(heap, 1);
}

/* Takes a region from the target, or with `page_bytes` an unmapped range, as a segment of the pool.
 * Its one chunk is marked used, and can be split once. */
rig_status rig_heap_grow(rig_heap *heap, rig_pool *pool, uint64_t bytes, uint64_t page_bytes,
                         rig_chunk **chunk);
/* Returns the segment that this chunk fills to the target. */
void rig_heap_release(rig_heap *heap, rig_chunk *chunk);
/* Returns the last segment that starts at or below an address. NULL if there is none, or if the
 * host has no memory for the index, which is made only for a heap that is asked. */
rig_segment *rig_heap_segment_at(rig_heap *heap, uint64_t address);
/* Returns the size of all regions that are wholly free. */
uint64_t rig_heap_idle_bytes(const rig_heap *heap);

/* Unmaps the pages at these positions of a range, and leaves its chunks alone. Unless they are
 * mapped elsewhere too, `destroy` them. */
void rig_segment_unmap(rig_target *target, rig_segment *range, rig_positions where, bool destroy);

/* Changes whether a pool that may already have free chunks is `kept`. */
void rig_heap_keep_pool(rig_heap *heap, rig_pool *pool, bool kept);

/* Returns where the pages lie that are wholly inside a mapped chunk of a range. */
rig_positions rig_chunk_whole_pages(const rig_chunk *chunk);
/* Returns the part of a free chunk that a flush cannot return. */
uint64_t rig_chunk_stranded_bytes(const rig_chunk *chunk);
void rig_heap_walk(const rig_heap *heap, rig_span_visitor *visit, void *context);
/* The same, for a policy with its own idea of what is stranded. */
void rig_heap_walk_with(const rig_heap *heap, uint64_t (*stranded_bytes)(const rig_chunk *chunk),
                        rig_span_visitor *visit, void *context);

static inline bool rig_chunk_fills_segment(const rig_chunk *chunk) {
    return !chunk->previous && !chunk->next;
}

static inline bool rig_chunk_fills_region(const rig_chunk *chunk) {
    return rig_chunk_fills_segment(chunk) && !chunk->segment->page_bytes;
}

RIG_HOT bool rig_chunk_is(const rig_chunk *chunk, rig_chunk_state state) {
    return chunk && chunk->state == state;
}

static inline rig_target_usage rig_heap_usage(const rig_heap *heap) {
    return heap->target->usage(heap->target);
}

/* Takes a record out of the spares, which must have one, and puts it back. */
RIG_HOT rig_chunk *rig_heap_borrow_record(rig_heap *heap) {
    rig_chunk *record = heap->spare;
    heap->spare = record->next;
    return record;
}

RIG_HOT void rig_heap_return_record(rig_heap *heap, rig_chunk *record) {
    record->next = heap->spare;
    heap->spare = record;
}

/* Out of line, so that the paths that seldom call it stay small. */
void rig_heap_count_free(rig_heap *heap, rig_chunk *chunk);

/* These two change a chunk's state, for a policy that keeps it in an index of its own choice. */
RIG_HOT void rig_heap_mark_free(rig_heap *heap, rig_chunk *chunk) {
    chunk->state = RIG_CHUNK_FREE;
    if (RIG_UNLIKELY(heap->measured))
        rig_heap_count_free(heap, chunk);
}

RIG_HOT void rig_heap_mark_used(rig_heap *heap, rig_chunk *chunk) {
    chunk->state = RIG_CHUNK_USED;
    if (RIG_UNLIKELY(heap->measured))
        rig_census_remove(&heap->census, chunk);
}

/* Frees a chunk into its pool's index, without merging it. */
RIG_HOT void rig_heap_put(rig_heap *heap, rig_chunk *chunk) {
    rig_best_fit_insert(&chunk->pool->index, chunk);
    rig_heap_mark_free(heap, chunk);
}

/* Takes a free chunk out of its pool's index. */
RIG_HOT void rig_heap_take(rig_heap *heap, rig_chunk *chunk) {
    rig_best_fit_remove(&chunk->pool->index, chunk);
    rig_heap_mark_used(heap, chunk);
}

/* As rig_heap_cut, but the caller must give the upper part its state. */
RIG_HOT rig_chunk *rig_heap_cut_off(rig_heap *heap, rig_chunk *chunk, uint64_t bytes) {
    rig_chunk *rest = rig_heap_borrow_record(heap);
    rest->address = chunk->address + bytes;
    rest->bytes = chunk->bytes - bytes;
    rest->rank_offset = chunk->rank_offset;
    rest->previous = chunk;
    rest->next = chunk->next;
    rest->pool = chunk->pool;
    rest->segment = chunk->segment;
    if (rest->next)
        rest->next->previous = rest;
    chunk->next = rest;
    chunk->bytes = bytes;
    return rest;
}

/* Cuts a chunk that is not free after `bytes`, and returns the upper part in the same state. Needs
 * a spare record. */
RIG_HOT rig_chunk *rig_heap_cut(rig_heap *heap, rig_chunk *chunk, uint64_t bytes) {
    rig_chunk *rest = rig_heap_cut_off(heap, chunk, bytes);
    rest->state = chunk->state;
    return rest;
}

/* Keeps the low `bytes` of a used chunk and frees the rest. Needs a spare record. */
RIG_HOT void rig_heap_split(rig_heap *heap, rig_chunk *chunk, uint64_t bytes) {
    rig_heap_put(heap, rig_heap_cut_off(heap, chunk, bytes));
}

/* Extends a chunk over the next one. Neither may be in an index. */
RIG_HOT void rig_heap_join(rig_heap *heap, rig_chunk *chunk) {
    rig_chunk *next = chunk->next;
    chunk->bytes += next->bytes;
    chunk->next = next->next;
    if (chunk->next)
        chunk->next->previous = chunk;
    rig_heap_return_record(heap, next);
}

/* Decides whether a chunk swallows a free neighbour. If so, it takes that out of its index.
 * It cannot be RIG_HOT: a debug build calls it through the pointer. */
typedef bool rig_claim(rig_heap *heap, rig_chunk *chunk, rig_chunk *neighbour);

static inline bool rig_claim_any(rig_heap *heap, rig_chunk *chunk, rig_chunk *neighbour) {
    (void)chunk;
    rig_heap_take(heap, neighbour);
    return true;
}

/* Merges a used chunk with the free neighbours that it claims. Returns the result, not yet free. */
RIG_HOT rig_chunk *rig_heap_merge(rig_heap *heap, rig_chunk *chunk, rig_claim *claim) {
    if (rig_chunk_is(chunk->next, RIG_CHUNK_FREE) && claim(heap, chunk, chunk->next))
        rig_heap_join(heap, chunk);
    if (rig_chunk_is(chunk->previous, RIG_CHUNK_FREE) && claim(heap, chunk, chunk->previous)) {
        chunk = chunk->previous;
        rig_heap_join(heap, chunk);
    }
    return chunk;
}

/* Frees a chunk and merges it with its free neighbours. Returns the merged chunk. */
RIG_HOT rig_chunk *rig_heap_free(rig_heap *heap, rig_chunk *chunk) {
    chunk = rig_heap_merge(heap, chunk, rig_claim_any);
    rig_heap_put(heap, chunk);
    return chunk;
}

/* Returns how far into a chunk the first multiple of a power of two lies. */
static inline uint64_t rig_chunk_padding(const rig_chunk *chunk, uint64_t alignment_bytes) {
    return -chunk->address & (alignment_bytes - 1);
}

RIG_HOT rig_block rig_chunk_block(rig_chunk *chunk) {
    return (rig_block){.address = chunk->address, .bytes = chunk->bytes, .handle = chunk};
}

#endif
