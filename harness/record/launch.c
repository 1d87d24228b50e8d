#include "record/launch.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SIGNAL_STATUS_BASE = 128 };

/* Signals belong to the process, so this does too. */
static struct {
    bool held, interrupted;
    sigset_t watched, inherited_mask;
} signals;

void rig_hold_signals(void) {
    static const int watched[] = {SIGCHLD, SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2};
    sigemptyset(&signals.watched);
    for (size_t i = 0; i < G_N_ELEMENTS(watched); i++)
        sigaddset(&signals.watched, watched[i]);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &signals.watched, signals.held ? NULL : &signals.inherited_mask);
    signals.held = true;
}

static bool is_ignored(int number) {
    struct sigaction action;
    return sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

static bool cannot_run(const char *const *command, int failure, GError **error) {
    return rig_bad_input(error, "%s: cannot run it: %s", command[0], g_strerror(failure));
}

bool rig_exec(const char *const *command, char **environment, GError **error) {
    /* A signal that is pending must not reach the parent's handlers, which tidy up its files. */
    for (int number = 1; number < SIGRTMIN; number++) {
        if (!is_ignored(number))
            signal(number, SIG_DFL);
    }
    sigprocmask(SIG_SETMASK, &signals.inherited_mask, NULL);
    execvpe(command[0], (char **)command, environment);
    return cannot_run(command, errno, error);
}

static void relay(pid_t child, int number, bool child_has_it) {
    if (number == SIGCHLD)
        return;
    if (number != SIGUSR1 && number != SIGUSR2 && !is_ignored(number))
        signals.interrupted = true;
    if (!child_has_it)
        kill(child, number);
}

void rig_relay_pending_signals(pid_t child) {
    for (int number; (number = sigtimedwait(&signals.watched, NULL, &(struct timespec){0})) > 0;)
        relay(child, number, false);
}

pid_t rig_wait_relaying_signals(pid_t child, pid_t awaited, int *ending) {
    pid_t changed = 0;
    while ((changed = waitpid(awaited, ending, WNOHANG | __WALL)) == 0) {
        siginfo_t received;
        /* The terminal's keys signal the whole foreground group. */
        if (sigwaitinfo(&signals.watched, &received) > 0)
            relay(child, received.si_signo,
                  received.si_code == SI_KERNEL && received.si_signo != SIGHUP);
    }
    return changed;
}

int rig_exit_status(int ending) {
    return WIFEXITED(ending) ? WEXITSTATUS(ending) : SIGNAL_STATUS_BASE + WTERMSIG(ending);
}

bool rig_launch_was_interrupted(void) {
    return signals.interrupted;
}

/* GLib's spawn would also reset ignored signals, and so undo nohup. */
static int spawn(const char *const *command, char **environment, pid_t *child) {
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &signals.inherited_mask);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    int failure = posix_spawnp(child, command[0], NULL, &attributes, (char **)command, environment);
    posix_spawnattr_destroy(&attributes);
    return failure;
}

bool rig_launch(const char *const *command, char **environment, int *status, GError **error) {
    rig_hold_signals();
    pid_t child = 0;
    int failure = spawn(command, environment, &child);
    if (failure)
        return cannot_run(command, failure, error);
    rig_relay_pending_signals(child);
    int ending = 0;
    rig_wait_relaying_signals(child, child, &ending);
    *status = rig_exit_status(ending);
    return true;
}
