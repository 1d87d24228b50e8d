/* The holes of a pool's ranges, searched for the lowest run of holes and free chunks with enough
 * room.
 *
 * Runs change with every request, which must not pay for that. So each hole has a key in an address
 * tree, whose `bytes` is only a guess at the room of its run. Of a run's guesses at least one is
 * not too low, and a search corrects those that it finds too high. */
#ifndef ALLOCRIG_PARTS_HOLES_H
#define ALLOCRIG_PARTS_HOLES_H

#include "chunk.h"

#include <allocrig/status.h>

struct rig_heap;

/* All zeroes has no holes. A hole's `parent` is its key, and a key's `previous` is its hole. */
typedef struct {
    rig_chunk *keys;
    rig_chunk *keyless; /* The holes added since the last search, linked by `left` and `right`. */
} rig_hole_index;

void rig_holes_add(rig_hole_index *holes, rig_chunk *hole);
void rig_holes_remove(struct rig_heap *heap, rig_hole_index *holes, rig_chunk *hole);

/* Must be told, before a search, of each free chunk that is new since the last. */
void rig_holes_note_freed(const rig_chunk *chunk);

/* Finds the first chunk of the lowest run that holds `bytes`, or NULL. */
rig_status rig_holes_find_room(struct rig_heap *heap, rig_hole_index *holes, uint64_t bytes,
                               rig_chunk **first);

#endif
