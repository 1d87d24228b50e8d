/* How long single calls take. Reading the clock around each would spoil a throughput figure, so
 * this has passes of its own. */
#ifndef ALLOCRIG_BENCH_LATENCY_H
#define ALLOCRIG_BENCH_LATENCY_H

#include "replay/replay.h"

typedef struct {
    uint64_t calls;
    uint64_t p50_ns, p99_ns, p999_ns, max_ns;
} rig_percentiles;

/* Plain data. */
typedef struct {
    rig_percentiles allocate, free;
    uint64_t timer_ns; /* The median time around no call at all. It has been taken off. */
} rig_latency;

/* Times each allocation and free of one or more warm passes. */
bool rig_time_calls(const rig_job *job, rig_latency *latency, GError **error);

#endif
