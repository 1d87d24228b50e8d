#include "base/isolate.h"

#include "base/progress.h"

#include <errno.h>
#include <signal.h>
#include <stdalign.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

/* The memory that parent and child share. */
typedef struct {
    bool returned, succeeded;
    int error_code;
    char error_text[2048];
    alignas(max_align_t) char result[];
} mailbox;

void rig_isolation_allow(double seconds) {
    int64_t us = seconds > 0 ? (int64_t)(MIN(seconds, 1e8) * G_USEC_PER_SEC) + 1 : 0;
    struct itimerval timer = {.it_value = {us / G_USEC_PER_SEC, us % G_USEC_PER_SEC}};
    setitimer(ITIMER_REAL, &timer, NULL);
}

static void become_child(pid_t parent) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        _exit(EXIT_FAILURE);
    /* The parent's handlers tidy up the parent's files. */
    static const int handled[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGQUIT, SIGXCPU, SIGXFSZ};
    for (size_t i = 0; i < G_N_ELEMENTS(handled); i++) {
        if (signal(handled[i], SIG_DFL) == SIG_IGN)
            signal(handled[i], SIG_IGN);
    }
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGALRM, SIG_DFL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    /* What foreign code prints must not end up among the results. */
    dup2(STDERR_FILENO, STDOUT_FILENO);
}

static _Noreturn void do_work(const rig_isolation *isolation, mailbox *box) {
    rig_isolation_allow(isolation->limit_seconds);
    GError *error = NULL;
    box->succeeded = isolation->work(isolation->context, box->result, &error);
    if (error) {
        box->error_code = error->code;
        g_strlcpy(box->error_text, error->message, sizeof box->error_text);
    }
    box->returned = true;
    fflush(stdout);
    _exit(EXIT_SUCCESS);
}

static rig_ending describe_death(int status) {
    rig_ending ending = {RIG_CRASHED, WIFSIGNALED(status) ? WTERMSIG(status) : 0};
    if (ending.signal == SIGALRM)
        return (rig_ending){RIG_TIMED_OUT, .text = "did not finish in time"};
    const char *name = sigabbrev_np(ending.signal);
    if (ending.signal)
        g_snprintf(ending.text, sizeof ending.text, "was killed by SIG%s (%s)", name ? name : "RT",
                   g_strsignal(ending.signal));
    else
        g_snprintf(ending.text, sizeof ending.text, "exited with status %d", WEXITSTATUS(status));
    return ending;
}

static bool run_child(const rig_isolation *isolation, mailbox *box, rig_ending *ending,
                      GError **error) {
    fflush(NULL);
    pid_t parent = getpid();
    pid_t child = fork();
    if (child < 0)
        return rig_bad_environment(error, "cannot start a process: %s", g_strerror(errno));
    if (child == 0) {
        become_child(parent);
        do_work(isolation, box);
    }
    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    /* The child may have left a progress bar, which this process must know of to clear it. */
    rig_progress("working", 1, 1);
    if (!box->returned)
        *ending = describe_death(status);
    else if (!box->succeeded)
        g_set_error_literal(error, RIG_ERROR, box->error_code, box->error_text);
    return box->succeeded || !box->returned;
}

bool rig_isolate(const rig_isolation *isolation, rig_ending *ending, GError **error) {
    *ending = (rig_ending){RIG_FINISHED};
    size_t bytes = sizeof(mailbox) + isolation->result_bytes;
    mailbox *box = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (box == MAP_FAILED)
        return rig_no_memory(error);
    if (isolation->result)
        memcpy(box->result, isolation->result, isolation->result_bytes);
    bool succeeded = run_child(isolation, box, ending, error);
    if (isolation->result)
        memcpy(isolation->result, box->result, isolation->result_bytes);
    munmap(box, bytes);
    return succeeded;
}
