/* Stands between a replay and its allocator, and between the allocator and its target, and holds
 * the allocator to its contract. It shares no code with any allocator. It works only under a guard
 * (guard.h), to which it reports what it finds.
 *
 * The replay never hears of a refusal, so it goes on past one. When the replay destroys the
 * allocator, the checker first frees all that is live and checks what is left. */
#ifndef ALLOCRIG_STRESS_CHECKER_H
#define ALLOCRIG_STRESS_CHECKER_H

#include "replay/replay.h"

/* Driver calls that can be refused are numbered from 1. */
typedef struct {
    uint64_t call; /* The one to refuse, or 0. */
    bool lasting;  /* Refuse all later ones too, to the end of the trace. */
} rig_fault;

typedef struct {
    uint64_t refusable_calls, refused_requests;
    rig_status creation; /* What `create` answered. It may fail, as under a tight limit. */
    rig_message why;
} rig_tally;

typedef struct rig_checker rig_checker;

/* Rewrites the job so that its one replay goes through the checker, which must outlive that. */
rig_checker *rig_checker_attach(rig_job *job, rig_fault fault, bool threaded);
void rig_checker_free(rig_checker *checker);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(rig_checker, rig_checker_free)

rig_tally rig_checker_tally(const rig_checker *checker);

#endif
