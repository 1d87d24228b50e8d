/* Several allocators, timed in turns on one trace and one target. */
#ifndef ALLOCRIG_BENCH_CONTEST_H
#define ALLOCRIG_BENCH_CONTEST_H

#include "bench/latency.h"
#include "bench/runner.h"
#include "replay/evaluate.h"

/* Each array has one double for each repetition, and is empty if nothing was timed. */
typedef struct {
    unsigned threads;          /* 0 for the trace as it is, or how many copies ran at once. */
    uint64_t events;           /* In a pass. */
    GArray *cold_ns, *warm_ns; /* Per event. */
    GArray *reference_ns;      /* Per step of the reference loop. */
} rig_series;

typedef struct {
    rig_job job;
    bool evaluated; /* False if --benchmark_filter left it out. */
    rig_evaluation evaluation;
    rig_latency latency; /* All zeroes if it was not timed. */
    GArray *series;      /* Of rig_series: the trace as it is, then each number of threads. */
} rig_entrant;

typedef struct {
    /* The allocators in the order given, and last `null`, whose time is the harness's own. */
    rig_entrant *entrants;
    size_t count;      /* Not counting that last one. */
    bool with_threads; /* Scaling was asked for. */
    char *listing;     /* What Google Benchmark printed. */
    rig_allocator_spec *null_allocator;
    rig_target_spec *null_target;
} rig_contest;

typedef struct {
    const rig_trace *trace;
    const rig_target_spec *target;
    const GPtrArray *allocators; /* Of rig_allocator_spec. */
    rig_bounds bounds;
    const GArray *thread_counts; /* Of unsigned. Only thread-safe allocators take part. */
    const rig_runner *runner;    /* NULL to measure memory alone. */
} rig_contest_setup;

/* What the setup points to must outlive the contest. */
rig_contest *rig_contest_run(const rig_contest_setup *setup, GError **error);
void rig_contest_free(rig_contest *contest);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(rig_contest, rig_contest_free)

static inline rig_series *rig_entrant_series(const rig_entrant *entrant, size_t index) {
    return &g_array_index(entrant->series, rig_series, index);
}

/* Returns the time per event of `null`, or NaN. */
double rig_contest_harness_ns(const rig_contest *contest);

/* Returns TRACE/ALLOCATOR/TARGET, as other tools know a row. It says if the target is simulated. */
char *rig_bench_name(const rig_job *job, unsigned threads);

#endif
