/* The least memory in which a job still runs. */
#ifndef ALLOCRIG_ANALYSIS_TUNE_LIMIT_H
#define ALLOCRIG_ANALYSIS_TUNE_LIMIT_H

#include "replay/replay.h"

/* Reserved memory moves in these steps, so sizes between them behave alike. */
#define RIG_SIZE_STEP_BYTES (2 * RIG_MIB)

typedef enum {
    RIG_SIZE_LIMIT, /* A --limit, on a device of any size. */
    RIG_SIZE_CARD, /* A --gpu-memory, with no cap and the overhead that follows from the request. */
    RIG_SIZE_KINDS,
} rig_size_kind;

/* Raises `*bytes`, which is 0 or a multiple of the step, to the smallest size that fits, or to
 * RIG_UNKNOWN if none does. More memory can fail where less fits, so a size that it finds has been
 * replayed, and so have others up to 2% above it, and the job's own bound if that is larger. */
bool rig_raise_to_fit(const rig_job *job, const rig_bounds_request *request, rig_size_kind kind,
                      uint64_t *bytes, GError **error);

#endif
