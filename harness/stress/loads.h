/* The random traces that a stress run is made of. */
#ifndef ALLOCRIG_STRESS_LOADS_H
#define ALLOCRIG_STRESS_LOADS_H

#include "stress/draft.h"
#include "stress/random.h"

typedef struct rig_load rig_load;

typedef struct {
    size_t events;
    uint64_t room_bytes;    /* What the device has. */
    uint64_t largest_bytes; /* The largest request, but for the huge ones. */
    bool huge;              /* Allow requests of 2 GiB and up, most of which cannot be met. */
    unsigned threads;
    const GPtrArray *recordings; /* Traces, at least one. */
} rig_load_order;

enum { RIG_LOADS = 9 };

const rig_load *rig_load_of_case(uint64_t number);
/* The same for holding a model against its original. */
const rig_load *rig_load_of_comparison(uint64_t number);
const char *rig_load_name(const rig_load *load);
/* Says whether it asks for more than the room that it is given, which should then be small. */
bool rig_load_overfills(const rig_load *load);
bool rig_load_has_threads(const rig_load *load);

/* Appends about as many steps as were ordered. False if there is no memory. */
bool rig_load_generate(const rig_load *load, const rig_load_order *order, rig_dice *dice,
                       rig_draft *draft);

/* Returns a size of about 2^bits that is at, or just beside, a size where allocators change their
 * behaviour. */
uint64_t rig_boundary_size(rig_dice *dice, unsigned bits);

/* mutate.c: appends a stretch of a recording, with some of its requests changed. */
bool rig_mutate_recording(const rig_load_order *order, rig_dice *dice, rig_draft *draft);

#endif
