/* Loads Google Benchmark, and gives it the --benchmark_* flags. */
#ifndef ALLOCRIG_BENCH_RUNNER_H
#define ALLOCRIG_BENCH_RUNNER_H

#include "base/error.h"
#include "bench/gbench.h"

#define RIG_RUNNER_FLAG_PREFIX "--benchmark_"

/* The flags about output are kept back, so that files are written whole and as results come. The
 * strings point into the flags. */
typedef struct {
    const rig_gbench *gbench;
    const char *out_path, *out_format; /* The path may be NULL. */
    const char *display_format;        /* NULL for our own table. */
    uint64_t repetitions;
} rig_runner;

/* `flags` ends with NULL, and overrides our defaults. Call it once in a process. */
bool rig_runner_start(rig_runner *runner, const char *const *flags, GError **error);

#endif
