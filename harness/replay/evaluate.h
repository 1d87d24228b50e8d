/* One row of results: a job's memory figures, and a quick reading of its speed. */
#ifndef ALLOCRIG_REPLAY_EVALUATE_H
#define ALLOCRIG_REPLAY_EVALUATE_H

#include "base/isolate.h"
#include "replay/replay.h"

typedef enum { RIG_FITS, RIG_DOES_NOT_FIT, RIG_FIT_UNKNOWN } rig_fit;

typedef struct {
    rig_outcome outcome;
    /* Unknown where an empty start, or a lack of bounds, may alone have hidden the failure, and
     * where a recording that ends early stays within bounds. */
    rig_fit fit;
    /* After an empty start of a late recording: the peak of the recorded settings, started the same
     * way, which is the fair figure to compare with. Otherwise RIG_UNKNOWN. */
    uint64_t empty_start_reserved_bytes;
    double events_per_second; /* NaN if it was not timed. */
    rig_ending ending;        /* Unless it finished, the figures above mean nothing. */
} rig_evaluation;

/* Says whether the job runs in a child process: foreign code does, and so does anything on a real
 * target, whose figures are those of the whole process. Once this process has opened a GPU itself,
 * jobs on it have to stay here. */
bool rig_job_needs_isolation(const rig_job *job);

/* Does the work in a child process if the job needs one, and else here. `result` is plain data,
 * both read and written. A crash is told in `ending`, and is not a failure. */
typedef bool rig_job_work(const rig_job *job, void *result, GError **error);
bool rig_run_isolated(const rig_job *job, rig_job_work *work, void *result, size_t result_bytes,
                      rig_ending *ending, GError **error);

/* Fails, saying how to record one, if the trace has no history. */
bool rig_require_history(const rig_trace *trace, GError **error);

/* Fills in all but the speed. */
bool rig_evaluate_memory(const rig_job *job, rig_evaluation *evaluation, GError **error);

/* The same, and times allocations plus frees: the median of a few warm passes, or one cold pass of
 * a long trace. A crash in either part is in the evaluation. */
bool rig_evaluate(const rig_job *job, rig_evaluation *evaluation, GError **error);

/* Counts the allocations and frees among the first `end` events. */
uint64_t rig_timed_events(const rig_trace *trace, size_t end);

#endif
