/* A stand-in for the addresses that cudaMalloc returns. They matter because best fit breaks ties by
 * address.
 *
 * The driver appears to keep arenas, in steps of 32 MiB, each in the highest gap that holds it. A
 * region goes into the first gap of the oldest arena with room, and an empty arena is dropped.
 * `sim` and the virtual GPU both use it, so it needs only libc. */
#ifndef ALLOCRIG_TARGET_PLACEMENT_H
#define ALLOCRIG_TARGET_PLACEMENT_H

#include <allocrig/status.h>
#include <stdbool.h>

typedef struct rig_placement rig_placement;

/* NULL if the host has no memory. */
rig_placement *rig_placement_new(void);
void rig_placement_free(rig_placement *placement);

/* Chooses an address. With `alone`, the span shares its arena with no other. */
rig_status rig_placement_choose(rig_placement *placement, uint64_t bytes, bool alone,
                                uint64_t *address);
/* Takes a span at an address that a recording gives. False if some of it is taken. */
bool rig_placement_claim(rig_placement *placement, uint64_t address, uint64_t bytes);
/* Gives back a span. Fails with RIG_INVALID if it was not handed out. */
rig_status rig_placement_return(rig_placement *placement, uint64_t address, uint64_t bytes);

#endif
