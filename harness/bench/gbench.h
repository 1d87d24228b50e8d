/* Google Benchmark, as C sees it. It picks the number of passes, shuffles the repetitions of all
 * cases together, and writes its own report. The cases time themselves. */
#ifndef ALLOCRIG_BENCH_GBENCH_H
#define ALLOCRIG_BENCH_GBENCH_H

#include <allocrig/status.h>
#include <stdbool.h>
#include <stddef.h>

enum { RIG_GBENCH_COUNTERS = 6 };

typedef struct {
    double pass_seconds;
    struct {
        const char *name; /* NULL for none. */
        double value;
    } counters[RIG_GBENCH_COUNTERS];
} rig_gbench_reading;

typedef struct {
    const char *name;
    /* Times this many passes. A case that returns false is not called again, nor reported. */
    bool (*repeat)(void *context, uint64_t passes, rig_gbench_reading *reading);
    void *context;
    /* Set by `run`: how many calls were repetitions. Any before them only sized the case. */
    size_t repetitions;
} rig_gbench_case;

/* Texts last until the next call. */
typedef struct {
    /* `flags` ends with NULL. Of two that clash, the later wins. */
    bool (*start)(const char *const *flags, rig_message *why);
    /* Runs the cases that --benchmark_filter matches. Returns what Google Benchmark printed, which
     * is their names under --benchmark_list_tests. */
    const char *(*run)(rig_gbench_case *cases, size_t count);
    /* Returns the report of all runs so far, as "json", "csv" or "console". */
    const char *(*report)(const char *format);
} rig_gbench;

/* The one symbol of the module. */
#define RIG_GBENCH_SYMBOL "rig_gbench_table"

#endif
