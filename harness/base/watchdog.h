/* How a child process lets its parent tell a hang from long work (isolate.h).
 *
 * The child arms the watchdog while foreign code may be running, and ticks between calls into that
 * code. It has hung if it stays armed without a tick for the time allowed. The parent does the
 * timing, so no signal disturbs the foreign code, and none that it blocks can hide a hang. */
#ifndef ALLOCRIG_BASE_WATCHDOG_H
#define ALLOCRIG_BASE_WATCHDOG_H

#include <glib.h>
#include <stdatomic.h>
#include <stdbool.h>

typedef struct {
    atomic_bool armed;
    atomic_bool ticked; /* The parent clears it. */
    char subject[256];  /* Whose code ran last. */
} rig_watchdog;

/* Shared with the parent. In a process that has none, nobody reads it. */
extern rig_watchdog *rig_own_watchdog;

/* It seldom writes, so threads that tick at once do not slow each other. */
static inline void rig_watchdog_tick(void) {
    if (G_UNLIKELY(!atomic_load_explicit(&rig_own_watchdog->ticked, memory_order_relaxed)))
        atomic_store_explicit(&rig_own_watchdog->ticked, true, memory_order_relaxed);
}

/* Returns whether it was armed before. */
static inline bool rig_watchdog_arm(bool armed) {
    bool before = atomic_load_explicit(&rig_own_watchdog->armed, memory_order_relaxed);
    if (before != armed)
        atomic_store_explicit(&rig_own_watchdog->armed, armed, memory_order_relaxed);
    rig_watchdog_tick();
    return before;
}

static inline void rig_watchdog_name(const char *subject) {
    g_strlcpy(rig_own_watchdog->subject, subject, sizeof rig_own_watchdog->subject);
}

static inline void rig_watchdog_leave(const bool *armed_here) {
    if (*armed_here)
        rig_watchdog_arm(false);
}

/* Keeps the watchdog armed to the end of the block, if `foreign`. */
#define RIG_WATCH_IF(foreign)                                                                      \
    __attribute__((cleanup(rig_watchdog_leave), unused)) const bool armed_here =                   \
        (foreign) && !rig_watchdog_arm(true)

#endif
