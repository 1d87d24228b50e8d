/* Finds the free memory of a pool that can go back to the target.
 *
 * A free chunk is looked at once, and its tier (chunk.h) keeps the answer for as long as it stays
 * in the index. So the time that a flush takes goes by what has changed since the last one, not by
 * all that is stranded. */
#ifndef ALLOCRIG_PARTS_IDLE_H
#define ALLOCRIG_PARTS_IDLE_H

#include "heap.h"

/* Gives each unseen chunk its tier, and tells the holes beside it that they may have more room. */
void rig_idle_review(rig_pool *pool);

/* These go through the chunks that are a whole region or hold a whole page, in order of size from
 * `bytes` up. A chunk may be released once the one after it has been found. */
rig_chunk *rig_idle_first(rig_pool *pool, uint64_t bytes);
rig_chunk *rig_idle_after(const rig_pool *pool, const rig_chunk *chunk);

/* Releases the pool's regions that are wholly free, even if it is `kept`. */
void rig_idle_release_regions(rig_heap *heap, rig_pool *pool);
/* Returns the whole pages in its free chunks to the target. No queued work may still use them. */
void rig_idle_release_pages(rig_heap *heap, rig_pool *pool);

#endif
