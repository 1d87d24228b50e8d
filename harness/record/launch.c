#include "record/launch.h"

#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SIGNAL_STATUS_BASE = 128 };

/* GLib's spawn would also reset ignored signals, and so undo nohup. */
static int spawn(const char *const *command, char **environment, const sigset_t *mask,
                 pid_t *child) {
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, mask);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    int failure = posix_spawnp(child, command[0], NULL, &attributes, (char **)command, environment);
    posix_spawnattr_destroy(&attributes);
    return failure;
}

/* The terminal's keys signal the whole foreground group, so the command has had those already. */
static bool is_for_this_process_alone(const siginfo_t *signal) {
    return signal->si_signo != SIGCHLD &&
           (signal->si_code != SI_KERNEL || signal->si_signo == SIGHUP);
}

bool rig_launch(const char *const *command, char **environment, int *status, GError **error) {
    static const int watched[] = {SIGCHLD, SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2};
    sigset_t signals;
    sigset_t inherited_mask;
    sigemptyset(&signals);
    for (size_t i = 0; i < G_N_ELEMENTS(watched); i++)
        sigaddset(&signals, watched[i]);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &signals, &inherited_mask);

    pid_t child = 0;
    int failure = spawn(command, environment, &inherited_mask, &child);
    if (failure)
        return rig_bad_input(error, "%s: cannot run it: %s", command[0], g_strerror(failure));
    int ending = 0;
    while (waitpid(child, &ending, WNOHANG) == 0) {
        siginfo_t received;
        if (sigwaitinfo(&signals, &received) > 0 && is_for_this_process_alone(&received))
            kill(child, received.si_signo);
    }
    *status = WIFEXITED(ending) ? WEXITSTATUS(ending) : SIGNAL_STATUS_BASE + WTERMSIG(ending);
    return true;
}
