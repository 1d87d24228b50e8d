/* Runs work in a child process, so that it can crash, hang or keep memory without harm to this one.
 *
 * The child is a fork: it sees all that the caller has, and nothing that it changes comes back but
 * the result. It dies with its parent. CUDA does not survive a fork, so a process that isolates
 * work on the cuda target must never open that target itself. */
#ifndef ALLOCRIG_BASE_ISOLATE_H
#define ALLOCRIG_BASE_ISOLATE_H

#include "base/error.h"

typedef struct {
    bool (*work)(void *context, void *result, GError **error);
    void *context;
    /* Plain data. The work starts with a copy of it, and what it has written there comes back
     * however it ends. May be NULL. */
    void *result;
    size_t result_bytes;
    double limit_seconds; /* 0 for none. */
} rig_isolation;

typedef enum { RIG_FINISHED, RIG_CRASHED, RIG_TIMED_OUT } rig_ending_kind;

/* Plain data. All zeroes means finished. */
typedef struct {
    rig_ending_kind kind;
    int signal;    /* What killed it, or 0. */
    char text[96]; /* Completes "it ...", as in "was killed by SIGSEGV (Segmentation fault)". */
} rig_ending;

/* Fails if no child can be started, or with the work's own error. A crash is not a failure. */
bool rig_isolate(const rig_isolation *isolation, rig_ending *ending, GError **error);

/* For the work to call: replaces what is left of its time limit. */
void rig_isolation_allow(double seconds);

#endif
