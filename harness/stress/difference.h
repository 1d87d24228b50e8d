/* Holds a model against its original: both must give each request the same address, refuse the
 * same ones, and have reserved the same after each event. */
#ifndef ALLOCRIG_STRESS_DIFFERENCE_H
#define ALLOCRIG_STRESS_DIFFERENCE_H

#include "stress/trial.h"

/* Plays the job's trace on its allocator and on `original`, each on a device of its own. It needs a
 * guard (guard.h), to which a difference is a finding. */
bool rig_find_difference(const rig_job *job, const rig_allocator_spec *original,
                         rig_trial_result *result, GError **error);

#endif
