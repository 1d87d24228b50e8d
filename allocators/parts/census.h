/* Running totals over the free chunks of all of an allocator's pools, so that `measure` takes
 * constant time. Timed passes do without it. */
#ifndef ALLOCRIG_PARTS_CENSUS_H
#define ALLOCRIG_PARTS_CENSUS_H

#include "chunk.h"

#include <allocrig/allocator.h>

typedef struct {
    uint64_t bytes, stranded_bytes;
    rig_chunk *chunk;
} rig_census_entry;

/* All zeroes is an empty census. */
typedef struct {
    uint64_t free_bytes, stranded_bytes;
    rig_census_entry *entries; /* A binary heap, largest first. */
    uint32_t count;
} rig_census;

/* Makes room for this many chunks, so that adding one cannot fail. */
bool rig_census_reserve(rig_census *census, size_t capacity);
void rig_census_clear(rig_census *census);

void rig_census_add(rig_census *census, rig_chunk *chunk, uint64_t stranded_bytes);
void rig_census_remove(rig_census *census, const rig_chunk *chunk);
void rig_census_read(const rig_census *census, rig_allocator_figures *figures);

#endif
