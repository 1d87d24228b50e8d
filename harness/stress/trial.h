/* One replay under the checker. */
#ifndef ALLOCRIG_STRESS_TRIAL_H
#define ALLOCRIG_STRESS_TRIAL_H

#include "stress/checker.h"
#include "stress/guard.h"

typedef struct {
    rig_job job; /* It always starts empty, at addresses of the target's own choosing. */
    rig_fault fault;
    bool threaded; /* Each thread of the trace runs on one of its own. */
    /* May be NULL. The allocator is then held against this one, in place of the checker. */
    const rig_allocator_spec *original;
} rig_trial;

typedef struct {
    uint64_t events;
    rig_tally tally;
    rig_usage peak; /* Not for a threaded trial. */
} rig_trial_result;

/* These three need a guard (guard.h). */
bool rig_trial_run(const rig_trial *trial, rig_trial_result *result, GError **error);

/* Where a sweep stands. */
typedef struct {
    rig_fault fault;
    uint64_t runs;
} rig_sweep;

/* Runs the trial with no fault, then with each driver call refused in turn, once and for good. */
bool rig_trial_sweep(const rig_trial *trial, rig_sweep *sweep, GError **error);

/* Runs a threaded trial again and again, as a race may not show every time. */
bool rig_trial_race(const rig_trial *trial, GError **error);

/* Says whether the job has threads that its allocator lets run at once. */
bool rig_job_can_race(const rig_job *job);

/* Returns how long a call may take on this target before it counts as a hang. */
double rig_default_hang_seconds(const rig_target_spec *target);

/* Checks the trial's job and fault under a guard of its own, in every way that a stress run might
 * have: with the allocator's figures kept, without them, and on threads. */
bool rig_check_trial(const rig_trial *trial, double hang_seconds, bool quiet, rig_finding *finding,
                     GError **error);

#endif
