#include "base/isolate.h"

#include "base/progress.h"

#include <errno.h>
#include <signal.h>
#include <stdalign.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

/* The parent counts its own looks at the child, not the time. Those that it misses while stopped or
 * starved count as one, so neither Ctrl-Z nor a busy machine looks like a hang. */
enum { FEWEST_LOOKS_PER_HANG = 20, LOOKS_PER_SECOND = 10 };

static double usual_hang_seconds = 20;

static rig_watchdog unread_watchdog;
rig_watchdog *rig_own_watchdog = &unread_watchdog;

/* The memory that parent and child share. */
typedef struct {
    rig_watchdog watchdog;
    bool returned, succeeded;
    int exit_status, error_code;
    char error_text[2048];
    alignas(max_align_t) char result[];
} mailbox;

/* Set in the child of rig_isolate_rest. */
static mailbox *rest_mailbox;

void rig_isolation_set_timeout(double seconds) {
    usual_hang_seconds = seconds;
}

static mailbox *new_mailbox(size_t result_bytes) {
    mailbox *box = mmap(NULL, sizeof(mailbox) + result_bytes, PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    return box == MAP_FAILED ? NULL : box;
}

static void become_child(pid_t parent, mailbox *box) {
    rig_own_watchdog = &box->watchdog;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        _exit(EXIT_FAILURE);
    /* The parent's handlers tidy up the parent's files. */
    static const int handled[] = {RIG_OUTSIDE_SIGNALS};
    for (size_t i = 0; i < G_N_ELEMENTS(handled); i++) {
        if (signal(handled[i], SIG_DFL) == SIG_IGN)
            signal(handled[i], SIG_IGN);
    }
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    /* What foreign code prints must not end up among the results. */
    dup2(STDERR_FILENO, STDOUT_FILENO);
}

/* Returns as fork does. */
static pid_t start_child(mailbox *box, GError **error) {
    fflush(NULL);
    pid_t parent = getpid();
    pid_t child = fork();
    if (child < 0)
        rig_bad_environment(error, "cannot start a process: %s", g_strerror(errno));
    else if (child == 0)
        become_child(parent, box);
    return child;
}

static _Noreturn void end_child(mailbox *box) {
    box->returned = true;
    /* Foreign code may have left a thread that holds the stream's lock. */
    rig_watchdog_arm(true);
    fflush(stdout);
    _exit(EXIT_SUCCESS);
}

static _Noreturn void do_work(const rig_isolation *isolation, mailbox *box) {
    GError *error = NULL;
    box->succeeded = isolation->work(isolation->context, box->result, &error);
    if (error) {
        box->error_code = error->code;
        g_strlcpy(box->error_text, error->message, sizeof box->error_text);
    }
    end_child(box);
}

/* Returns true once the child has ended, or false if it hangs. SIGCHLD must be in `woken_by`, and
 * blocked. */
static bool watch(pid_t child, rig_watchdog *watchdog, double hang_seconds,
                  const sigset_t *woken_by, int *status) {
    int64_t looks = MAX(FEWEST_LOOKS_PER_HANG, (int64_t)(hang_seconds * LOOKS_PER_SECOND));
    const struct timespec period = {.tv_nsec = (long)(1e9 * hang_seconds / (double)looks)};
    for (int64_t idle_looks = 0; waitpid(child, status, WNOHANG) == 0;) {
        if (idle_looks == looks)
            return false;
        if (sigtimedwait(woken_by, NULL, &period) >= 0 || errno != EAGAIN)
            continue;
        bool moved = atomic_exchange(&watchdog->ticked, false) || !watchdog->armed;
        idle_looks = moved ? 0 : idle_looks + 1;
    }
    return true;
}

static rig_ending describe_death(int status) {
    rig_ending ending = {RIG_CRASHED, WIFSIGNALED(status) ? WTERMSIG(status) : 0};
    const char *name = sigabbrev_np(ending.signal);
    if (ending.signal)
        g_snprintf(ending.text, sizeof ending.text, "was killed by SIG%s (%s)", name ? name : "RT",
                   g_strsignal(ending.signal));
    else
        g_snprintf(ending.text, sizeof ending.text, "exited with status %d", WEXITSTATUS(status));
    return ending;
}

static rig_ending await_child(pid_t child, mailbox *box, double hang_seconds) {
    sigset_t woken_by;
    sigset_t before;
    sigemptyset(&woken_by);
    sigaddset(&woken_by, SIGCHLD);
    pthread_sigmask(SIG_BLOCK, &woken_by, &before);
    int status = 0;
    bool ended = watch(child, &box->watchdog, hang_seconds, &woken_by, &status);
    if (!ended) {
        kill(child, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    /* The child may have left a progress bar, which this process must know of to clear it. */
    rig_progress("working", 1, 1);

    if (box->returned)
        return (rig_ending){RIG_FINISHED};
    if (ended)
        return describe_death(status);
    rig_ending ending = {RIG_TIMED_OUT};
    g_snprintf(ending.text, sizeof ending.text,
               "hung: a call did not return within %g s (see --timeout)", hang_seconds);
    return ending;
}

static bool run_child(const rig_isolation *isolation, mailbox *box, rig_ending *ending,
                      GError **error) {
    pid_t child = start_child(box, error);
    if (child < 0)
        return false;
    if (child == 0)
        do_work(isolation, box);
    *ending = await_child(
        child, box, isolation->hang_seconds > 0 ? isolation->hang_seconds : usual_hang_seconds);
    if (box->returned && !box->succeeded)
        g_set_error_literal(error, RIG_ERROR, box->error_code, box->error_text);
    return box->succeeded || !box->returned;
}

bool rig_isolate(const rig_isolation *isolation, rig_ending *ending, GError **error) {
    *ending = (rig_ending){RIG_FINISHED};
    mailbox *box = new_mailbox(isolation->result_bytes);
    if (!box)
        return rig_no_memory(error);
    if (isolation->result)
        memcpy(box->result, isolation->result, isolation->result_bytes);
    bool succeeded = run_child(isolation, box, ending, error);
    if (isolation->result)
        memcpy(isolation->result, box->result, isolation->result_bytes);
    munmap(box, sizeof(mailbox) + isolation->result_bytes);
    return succeeded;
}

bool rig_isolate_rest(rig_conclusion *conclude, GError **error) {
    mailbox *box = new_mailbox(0);
    if (!box)
        return rig_no_memory(error);
    pid_t child = start_child(box, error);
    if (child > 0) {
        rig_ending ending = await_child(child, box, usual_hang_seconds);
        conclude(&ending, box->watchdog.subject, box->exit_status);
    }
    rest_mailbox = child == 0 ? box : NULL;
    return child == 0;
}

void rig_isolation_finish(int status) {
    if (!rest_mailbox)
        return;
    rest_mailbox->exit_status = status;
    end_child(rest_mailbox);
}
