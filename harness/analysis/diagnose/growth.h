/* What each source of blocks holds from one step to the next. A source is a stack; all that has no
 * stack is one source. Looking at each alone is what finds a few KiB under GiB of churn. */
#ifndef ALLOCRIG_ANALYSIS_GROWTH_H
#define ALLOCRIG_ANALYSIS_GROWTH_H

#include "analysis/diagnose/steps.h"

typedef enum {
    RIG_STEADY,
    RIG_PILES_UP,      /* It holds more and more blocks. */
    RIG_SWELLS,        /* It holds one block after another, each larger than the last. */
    RIG_SWELLS_UNSEEN, /* The same, but with no lines to say whether that is a fault. */
    RIG_COLLECTED,     /* Its blocks pile up, and then go all at once, again and again. */
} rig_trend;

typedef struct {
    rig_trend trend;
    uint32_t rises;         /* The steps in which it reached a new height. */
    uint64_t bytes, blocks; /* What it has gained, or the most that went at once. */
    double bytes_per_step;
} rig_growth;

/* Returns one for each stack of the trace, to be freed. */
rig_growth *rig_measure_growth(const rig_trace *trace, rig_sites *sites, const rig_loop *loop,
                               GError **error);

#endif
