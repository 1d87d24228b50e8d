/* A suite with its names checked and resolved, so that no mistake waits behind the long work. */
#ifndef ALLOCRIG_BENCH_PLAN_H
#define ALLOCRIG_BENCH_PLAN_H

#include "bench/suite.h"
#include "replay/spec.h"

typedef struct {
    rig_target_spec *target;
    GPtrArray *allocators; /* Of rig_allocator_spec. NULL where the target is left out. */
    char *absence;         /* Why it is left out, or NULL. */
} rig_venue;

typedef struct {
    GArray *venues;        /* Of rig_venue: one for each of the suite's targets. */
    GArray *thread_counts; /* Of unsigned. */
} rig_plan;

rig_plan *rig_plan_new(const rig_suite *suite, GError **error);
void rig_plan_free(rig_plan *plan);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(rig_plan, rig_plan_free)

#endif
