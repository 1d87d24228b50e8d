/* The annotations that end a step, in PyTorch's snapshots and profiler traces alike. */
#ifndef ALLOCRIG_TRACE_FORMATS_STEP_MARKS_H
#define ALLOCRIG_TRACE_FORMATS_STEP_MARKS_H

#include <stdbool.h>
#include <string.h>

#define RIG_PROFILER_STEP_PREFIX "ProfilerStep#"

typedef struct {
    const char *prefix;
    bool first_name_only; /* A loop can have several optimizers, and each steps once a round. */
} rig_step_mark;

/* The first kind that a file has marks its steps. */
static const rig_step_mark rig_step_marks[] = {
    {"allocrig.step", false},
    {RIG_PROFILER_STEP_PREFIX, false},
    {"Optimizer.step#", true},
};

/* `earlier` is the name of an annotation that has ended a step already, or NULL. */
static inline bool rig_ends_step(const rig_step_mark *mark, const char *name, const char *earlier) {
    if (mark->first_name_only && earlier)
        return strcmp(name, earlier) == 0;
    return *name == *mark->prefix && strncmp(name, mark->prefix, strlen(mark->prefix)) == 0;
}

#endif
