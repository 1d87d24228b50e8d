/* Cuts a failing trace down to one in which every event is needed. */
#ifndef ALLOCRIG_STRESS_SHRINK_H
#define ALLOCRIG_STRESS_SHRINK_H

#include "stress/draft.h"
#include "stress/trial.h"

/* A trial whose trace is still a draft. */
typedef struct {
    rig_draft draft;
    rig_trial trial;
    rig_finding finding; /* What it shows. */
    bool repeats;        /* It showed that again, in a process of its own. */
} rig_case;

/* Replaces the case with the smallest that it finds to fail, in whatever way. The work that it
 * spends on that is bounded. */
bool rig_shrink(rig_case *failing, double hang_seconds, GError **error);

#endif
