/* What `bench` is to run: a matrix of traces, allocators and targets. docs/bench.md has the format
 * of its file. */
#ifndef ALLOCRIG_BENCH_SUITE_H
#define ALLOCRIG_BENCH_SUITE_H

#include "base/error.h"

#include <cJSON.h>

typedef struct {
    const char *argument; /* A TRACE, as on the command line. */
    const char *label;    /* May be NULL. */
    uint64_t limit_bytes; /* May be RIG_UNKNOWN. */
} rig_suite_trace;

typedef struct {
    const char *text;
    bool optional;         /* It is left out where the machine lacks it. */
    GPtrArray *allocators; /* Strings. If there are none, the suite's are used. */
} rig_suite_target;

typedef struct {
    char *path; /* NULL if it is not from a file. */
    GArray *traces, *targets;
    GPtrArray *allocators, *flags; /* Strings. */
    const char *threads;           /* As for --threads. May be NULL. */
    cJSON *thresholds;             /* For `compare`. May be NULL. */
    GStringChunk *texts;
} rig_suite;

rig_suite *rig_suite_new(void);
/* `name` is a file, or the name of a bundled suite. */
rig_suite *rig_suite_read(const char *name, GError **error);
void rig_suite_free(rig_suite *suite);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(rig_suite, rig_suite_free)

/* Each copies its strings, and returns the new entry. */
rig_suite_trace *rig_suite_add_trace(rig_suite *suite, const char *argument, const char *label);
rig_suite_target *rig_suite_add_target(rig_suite *suite, const char *text);

#endif
