/* Runs checks in a child process, so that a crash or a hang in an allocator is a finding like any
 * other. The first finding ends the child: an allocator that has gone wrong is not called again. */
#ifndef ALLOCRIG_STRESS_GUARD_H
#define ALLOCRIG_STRESS_GUARD_H

#include "base/watchdog.h"
#include "trace/trace.h"

#include <stdatomic.h>

typedef enum {
    RIG_FOUND_NOTHING,
    RIG_FOUND_OVERLAP,
    RIG_FOUND_MISALIGNED,
    RIG_FOUND_TOO_SMALL,
    RIG_FOUND_UNMAPPED,
    RIG_FOUND_EARLY_REUSE,
    RIG_FOUND_EARLY_UNMAP,
    RIG_FOUND_CORRUPTED,
    RIG_FOUND_WRONG_FIGURES,
    RIG_FOUND_OVER_LIMIT,
    RIG_FOUND_MISUSE,
    RIG_FOUND_BAD_STATUS,
    RIG_FOUND_LEAK,
    RIG_FOUND_NO_RECOVERY,
    RIG_FOUND_DIFFERENCE,
    RIG_FOUND_CRASH,
    RIG_FOUND_HANG,
} rig_finding_kind;

typedef struct {
    rig_finding_kind kind;
    size_t event;     /* RIG_NO_EVENT before and after the trace, and where threads race. */
    const char *call; /* The member of the allocator's table that was called last, or NULL. */
    char text[384];
} rig_finding;

const char *rig_finding_name(rig_finding_kind kind);

typedef struct {
    /* Runs in the child, on a copy of `notes` that the parent gets back however the child ends.
     * `notes` may be NULL. */
    bool (*work)(const void *context, void *notes, GError **error);
    const void *context;
    void *notes;
    size_t notes_bytes;
    double hang_seconds; /* How long one call into the allocator may take. */
    bool quiet;          /* Discard what the allocator prints. */
} rig_guarded;

/* A finding is not an error. */
bool rig_guard_run(const rig_guarded *guarded, rig_finding *finding, GError **error);

/* The rest is for the child. */

G_NORETURN void rig_found(rig_finding_kind kind, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Ends the child with an error unless `enough_memory`, so that the allocator gets no blame. */
void rig_guard_need(bool enough_memory);
/* Returns memory for g_free, or ends the child likewise. */
void *rig_guard_new(size_t bytes);

/* Where the child stands, kept where the parent can read it after a crash. */
typedef struct {
    _Atomic(const char *) call; /* NULL while no allocator exists. */
    size_t event;
} rig_whereabouts;

extern rig_whereabouts *rig_guard_whereabouts;

/* Says which member of the allocator's table is about to be called, and starts its time. */
static inline void rig_guard_enter(const char *call) {
    atomic_store_explicit(&rig_guard_whereabouts->call, call, memory_order_relaxed);
    rig_watchdog_arm(call != NULL);
}

#endif
