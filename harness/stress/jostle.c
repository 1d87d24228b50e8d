#include "stress/jostle.h"

#include "base/clock.h"
#include "stress/guard.h"

#include <errno.h>
#include <signal.h>

/* SIGURG is ignored by default, so a late one does no harm. */
enum { SIGNAL = SIGURG, PERIOD_NS = 50000, LEAST_RUN_NS = 20000 };

static void pause_briefly(int unused) {
    (void)unused;
    /* On a busy machine the next signal is due before a pause ends, and must not start another. */
    static _Thread_local int64_t resumed_ns;
    if (rig_now_ns() - resumed_ns < LEAST_RUN_NS)
        return;
    int saved_errno = errno;
    nanosleep(&(struct timespec){.tv_nsec = 1}, NULL);
    errno = saved_errno;
    resumed_ns = rig_now_ns();
}

static void mask_own_thread(int how) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGNAL);
    pthread_sigmask(how, &set, NULL);
}

timer_t rig_jostle_start(void) {
    sigaction(SIGNAL, &(struct sigaction){.sa_handler = pause_briefly, .sa_flags = SA_RESTART},
              NULL);
    mask_own_thread(SIG_BLOCK);
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGNAL};
    rig_guard_need(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    timer_settime(timer, 0, &(struct itimerspec){{0, PERIOD_NS}, {0, PERIOD_NS}}, NULL);
    return timer;
}

void rig_jostle_stop(timer_t timer) {
    timer_delete(timer);
    mask_own_thread(SIG_UNBLOCK);
}
