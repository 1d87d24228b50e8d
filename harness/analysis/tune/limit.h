/* The smallest cap under which a job still runs. */
#ifndef ALLOCRIG_ANALYSIS_TUNE_LIMIT_H
#define ALLOCRIG_ANALYSIS_TUNE_LIMIT_H

#include "replay/replay.h"

/* The job's own bounds play no part. A larger cap can fail where a smaller one fits, so the one
 * returned has been replayed, and so have others up to 2% above it. RIG_UNKNOWN if none fits. */
bool rig_smallest_limit(const rig_job *job, uint64_t *limit_bytes, GError **error);

#endif
