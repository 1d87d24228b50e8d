/* One repetition of a benchmark, on an allocator made for it. */
#ifndef ALLOCRIG_BENCH_REPETITION_H
#define ALLOCRIG_BENCH_REPETITION_H

#include "replay/replay.h"

/* Plain data. Times are per event. */
typedef struct {
    uint64_t passes;  /* Given: how many warm passes to make. */
    unsigned threads; /* Given: 0 for the trace as it is, or how many copies run at once. */
    uint64_t events;  /* In a pass. 0 if there was nothing to time. */
    double cold_ns, warm_ns, reference_ns;
} rig_repetition;

/* Times a cold pass, then the warm ones with the reference loop between them. */
bool rig_time_passes(const rig_job *job, rig_repetition *repetition, GError **error);

/* Times the warm passes of several threads, each with its own copy of the trace's allocations and
 * frees, on one allocator (threads.c). There is nothing to time if they run out of memory. */
bool rig_time_threads(const rig_job *job, rig_repetition *repetition, GError **error);

#endif
