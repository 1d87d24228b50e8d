/* Segments that are address ranges, backed by pages only where they are needed. The parts without
 * pages, the holes, are chunks in the state RIG_CHUNK_UNMAPPED. */
#ifndef ALLOCRIG_PARTS_RANGES_H
#define ALLOCRIG_PARTS_RANGES_H

#include "heap.h"

/* Adds a range to the pool, and returns the one hole that covers it. */
rig_status rig_range_add(rig_heap *heap, rig_pool *pool, uint64_t bytes, uint64_t page_bytes,
                         rig_chunk **hole);

/* Maps new pages over `bytes` of a hole, from `offset` on; both are whole pages. Returns the free
 * chunk that they become part of. On failure nothing has changed. */
rig_status rig_range_map(rig_heap *heap, rig_chunk *hole, uint64_t offset, uint64_t bytes,
                         rig_chunk **mapped);

/* Returns the whole pages inside a free chunk to the target, and the range too if none is left.
 * No queued work may still use them. Returns the hole that they leave, if any. */
rig_chunk *rig_range_unmap(rig_heap *heap, rig_chunk *chunk);

/* The steps that those are made of, for a policy that moves pages. */

/* These take part of a free chunk or a hole, marked used. They need two spare records. */
rig_chunk *rig_range_claim(rig_heap *heap, rig_chunk *chunk, uint64_t offset, uint64_t bytes);
rig_chunk *rig_range_claim_pages(rig_heap *heap, rig_chunk *chunk, rig_positions where);
/* Turns a chunk whose pages are gone into a hole, merged with the holes beside it. A range that is
 * all hole is released. Returns the hole, or then NULL. */
rig_chunk *rig_range_make_hole(rig_heap *heap, rig_chunk *chunk);
/* These map one page, given or new, over the positions, and leave the chunks alone. */
rig_status rig_range_put_page(rig_target *target, rig_segment *range, rig_positions where,
                              rig_page *page);
rig_status rig_range_add_page(rig_target *target, rig_segment *range, rig_positions where);

#endif
