/* Finds the program's loops, from the trace's step marks or else from what it repeats. */
#ifndef ALLOCRIG_ANALYSIS_STEPS_H
#define ALLOCRIG_ANALYSIS_STEPS_H

#include "analysis/sites.h"

/* Fewer rounds are not a loop. */
enum { RIG_MIN_ROUNDS = 3 };

typedef struct {
    RIG_ARRAY(uint32_t) marks; /* One event for each step, at the same point of each. */
    bool marked;               /* They are the trace's own. */
    bool by_size;              /* They were found with no stacks to go by. */
    size_t horizon;            /* What is live before this event has outlived the loop's work. */
} rig_loop;

/* The main loop, and one that follows it, as evaluation follows training. Either may be empty. */
typedef struct {
    rig_loop main, last;
} rig_loops;

bool rig_find_loops(const rig_trace *trace, rig_sites *sites, rig_loops *loops, GError **error);
void rig_loops_clear(rig_loops *loops);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(rig_loops, rig_loops_clear)

#endif
