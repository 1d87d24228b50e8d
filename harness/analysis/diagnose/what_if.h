/* Checks advice about the program by replaying the program as it would then be. */
#ifndef ALLOCRIG_ANALYSIS_WHAT_IF_H
#define ALLOCRIG_ANALYSIS_WHAT_IF_H

#include "analysis/diagnose/growth.h"
#include "replay/replay.h"

/* No free waits for another stream. */
bool rig_replay_without_waits(const rig_job *job, rig_outcome *outcome, GError **error);

/* The blocks of the sources with this trend go when their step ends. */
bool rig_replay_without_trend(const rig_job *job, const rig_loop *loop, const rig_growth *growths,
                              rig_trend trend, rig_outcome *outcome, GError **error);

#endif
