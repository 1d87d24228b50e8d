/* Runs work in a child process, so that it can crash, hang or keep memory without harm to this one.
 *
 * The child is a fork: it sees all that the caller has, and nothing that it changes comes back but
 * the result. It dies with its parent, and what it prints goes to standard error. watchdog.h says
 * when it has hung. CUDA does not survive a fork, so a process that isolates work on the cuda
 * target must never open that target itself. */
#ifndef ALLOCRIG_BASE_ISOLATE_H
#define ALLOCRIG_BASE_ISOLATE_H

#include "base/error.h"
#include "base/watchdog.h"

/* The signals by which a user or the system stops a program. */
#define RIG_OUTSIDE_SIGNALS SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGQUIT, SIGXCPU, SIGXFSZ

typedef struct {
    bool (*work)(void *context, void *result, GError **error);
    void *context;
    /* Plain data. The work starts with a copy of it, and what it has written there comes back
     * however it ends. May be NULL. */
    void *result;
    size_t result_bytes;
    double hang_seconds; /* How long one foreign call may take; 0 for the usual time. */
} rig_isolation;

typedef enum { RIG_FINISHED, RIG_CRASHED, RIG_TIMED_OUT } rig_ending_kind;

/* Plain data. All zeroes means finished. */
typedef struct {
    rig_ending_kind kind;
    int signal;    /* What killed it, or 0. */
    char text[96]; /* Completes "it ...", as in "was killed by SIGSEGV (Segmentation fault)". */
} rig_ending;

/* Replaces the usual time for a foreign call, which is 20 seconds. */
void rig_isolation_set_timeout(double seconds);

/* Fails if no child can be started, or with the work's own error. A crash is not a failure. */
bool rig_isolate(const rig_isolation *isolation, rig_ending *ending, GError **error);

/* Isolates all that the process has yet to do: only the child returns. The parent waits for it and
 * calls `conclude`, which must not return, with the watchdog's subject and the status that the
 * child gave to rig_isolation_finish. */
typedef void rig_conclusion(const rig_ending *ending, const char *subject, int status);
bool rig_isolate_rest(rig_conclusion *conclude, GError **error);

/* Ends the child of rig_isolate_rest, and runs no library's destructors. In any other process it
 * does nothing. */
void rig_isolation_finish(int status);

#endif
