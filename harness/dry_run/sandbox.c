/* Three processes take part: the caller, a supervisor that it forks, and the command.
 *
 * The supervisor traces the command and adopts its orphans, so it can tell them from the caller's
 * other children. It also outlives a caller that is killed, and tidies up then too. */
#include "dry_run/sandbox.h"

#include "dry_run/sandbox/calls.h"
#include "dry_run/sandbox/downloads.h"
#include "dry_run/sandbox/landlock.h"
#include "dry_run/sandbox/scratch.h"
#include "dry_run/sandbox/tracer.h"
#include "record/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* The memory that the three share. */
typedef struct {
    int status;
    int attach_failure;
    bool failed;
    int error_code;
    char error_text[2048];
} mailbox;

static _Noreturn void leave(mailbox *box, const GError *error) {
    if (error) {
        box->failed = true;
        box->error_code = error->code;
        g_strlcpy(box->error_text, error->message, sizeof box->error_text);
    }
    _exit(EXIT_SUCCESS);
}

static bool cannot_start(GError **error) {
    return rig_bad_environment(error, "cannot start a process: %s", g_strerror(errno));
}

static bool redirect_output(const rig_sandbox *sandbox, GError **error) {
    /* Either may be the other's standard descriptor. */
    int output = sandbox->output_fd < 0 ? -1 : fcntl(sandbox->output_fd, F_DUPFD_CLOEXEC, 3);
    return ((sandbox->error_fd < 0 || dup2(sandbox->error_fd, STDERR_FILENO) >= 0) &&
            (sandbox->output_fd < 0 || dup2(output, STDOUT_FILENO) >= 0)) ||
           cannot_start(error);
}

#define REFUSAL(lack)                                                                              \
    "cannot protect your files from the command: this system allows " lack                         \
    ". With --allow-writes it runs anyway, and what it saves is garbage"

/* Either the tracer or Landlock is enough to keep files safe. */
static bool protect(const rig_view *view, int attach_failure, char ***environment, GError **error) {
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    int landlock_failure = rig_landlock(view, attach_failure != 0);
    if (attach_failure && landlock_failure)
        return rig_bad_environment(error,
                                   REFUSAL("neither ptrace (%s) nor Landlock as of Linux 6.2 (%s)"),
                                   g_strerror(attach_failure), g_strerror(landlock_failure));
    if (attach_failure) {
        *environment = g_environ_setenv(*environment, "TMPDIR", view->scratch, true);
        return true;
    }
    *environment = rig_prepare_downloads(*environment);
    int failure = rig_trap_calls();
    return !failure ||
           rig_bad_environment(error, REFUSAL("no seccomp filter (%s)"), g_strerror(failure));
}

/* It goes ahead when the supervisor, having tried to attach, closes its end of `gate`. */
static _Noreturn void become_command(const rig_sandbox *sandbox, const rig_view *view,
                                     const int gate[2], mailbox *box) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    close(gate[1]);
    GError *error = NULL;
    char **environment = g_strdupv(sandbox->environment);
    if (read(gate[0], &(char){0}, 1) != 0)
        cannot_start(&error);
    else if (redirect_output(sandbox, &error) &&
             (!view || protect(view, box->attach_failure, &environment, &error)))
        rig_exec(sandbox->command, environment, &error);
    leave(box, error);
}

static void kill_children(void) {
    g_autofree char *mark = g_strdup_printf("\nPPid:\t%d\n", getpid());
    g_autoptr(GDir) listing = g_dir_open("/proc", 0, NULL);
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        pid_t process = (pid_t)g_ascii_strtoll(name, NULL, 10);
        g_autofree char *path = g_build_filename("/proc", name, "status", NULL);
        g_autofree char *status = NULL;
        if (process > 0 && g_file_get_contents(path, &status, NULL, NULL) && strstr(status, mark))
            kill(process, SIGKILL);
    }
}

/* Each one's children are adopted when it dies, and go in the next round. */
static void kill_descendants(void) {
    for (pid_t changed; (changed = waitpid(-1, NULL, WNOHANG | __WALL)) >= 0;) {
        if (changed == 0) {
            kill_children();
            waitpid(-1, NULL, __WALL);
        }
    }
}

/* With no view, the command is unprotected. */
static bool run_command(const rig_sandbox *sandbox, rig_view *view, mailbox *box, GError **error) {
    int gate[2];
    pid_t child = pipe2(gate, O_CLOEXEC) == 0 ? fork() : -1;
    if (child < 0)
        return cannot_start(error);
    if (child == 0)
        become_command(sandbox, view, gate, box);
    /* What is sent to the whole group, such as Ctrl-Z or SIGKILL, is not for this process. */
    setpgid(0, 0);
    box->attach_failure = view ? rig_tracer_attach(child) : 0;
    close(gate[0]);
    close(gate[1]);
    rig_relay_pending_signals(child);
    box->status = rig_exit_status(rig_tracer_run(view, child));
    kill_descendants();
    return true;
}

static char **canonical_folders(const char *const *folders, GError **error) {
    g_autoptr(GStrvBuilder) canonical = g_strv_builder_new();
    for (; folders && *folders; folders++) {
        g_autofree char *path = realpath(*folders, NULL);
        if (!path || !g_file_test(path, G_FILE_TEST_IS_DIR)) {
            rig_bad_input(error, "%s: cannot let the command write there: %s", *folders,
                          g_strerror(path ? ENOTDIR : errno));
            return NULL;
        }
        g_strv_builder_add(canonical, path);
    }
    return g_strv_builder_end(canonical);
}

static bool run_protected(const rig_sandbox *sandbox, mailbox *box, GError **error) {
    g_auto(GStrv) writable = canonical_folders(sandbox->writable, error);
    g_autofree char *scratch = writable ? rig_scratch_new(error) : NULL;
    if (!scratch)
        return false;
    g_autoptr(rig_view) view = rig_view_new(scratch, (const char *const *)writable, error);
    bool ran = view && run_command(sandbox, view, box, error);
    if (ran)
        rig_keep_downloads(view, sandbox->environment);
    rig_scratch_remove(scratch);
    return ran;
}

static _Noreturn void become_supervisor(const rig_sandbox *sandbox, mailbox *box) {
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    GError *error = NULL;
    if (sandbox->unprotected)
        run_command(sandbox, NULL, box, &error);
    else
        run_protected(sandbox, box, &error);
    leave(box, error);
}

static bool run_supervisor(const rig_sandbox *sandbox, mailbox *box, GError **error) {
    rig_hold_signals();
    pid_t supervisor = fork();
    if (supervisor < 0)
        return cannot_start(error);
    if (supervisor == 0)
        become_supervisor(sandbox, box);
    rig_relay_pending_signals(supervisor);
    int ending = 0;
    rig_wait_relaying_signals(supervisor, supervisor, &ending);
    if (ending != 0)
        return rig_bad_environment(error, "the process that supervised %s ended with status %d",
                                   sandbox->command[0], rig_exit_status(ending));
    if (box->failed)
        g_set_error_literal(error, RIG_ERROR, box->error_code, box->error_text);
    return !box->failed;
}

bool rig_sandbox_run(const rig_sandbox *sandbox, int *status, GError **error) {
    mailbox *box =
        mmap(NULL, sizeof *box, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (box == MAP_FAILED)
        return rig_no_memory(error);
    bool ran = run_supervisor(sandbox, box, error);
    *status = box->status;
    munmap(box, sizeof *box);
    return ran;
}
