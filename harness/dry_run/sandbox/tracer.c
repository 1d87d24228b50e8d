#include "dry_run/sandbox/tracer.h"

#include "dry_run/sandbox/redirect.h"
#include "record/launch.h"

#include <errno.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

enum { CALL_EXIT_SIGNAL = SIGTRAP | 0x80 };

int rig_tracer_attach(pid_t child) {
    long options = PTRACE_O_TRACESECCOMP | PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK |
                   PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC |
                   PTRACE_O_EXITKILL;
    return ptrace(PTRACE_SEIZE, child, NULL, options) == 0 ? 0 : errno;
}

/* `rewritten` has the threads that are in a call whose arguments were changed, as they entered it.
 */
static void enter_call(rig_view *view, GHashTable *rewritten, pid_t thread) {
    rig_tracee tracee;
    if (!rig_tracee_load(thread, &tracee))
        return;
    const rig_tracee entry = tracee;
    long result = 0;
    bool runs = rig_redirect(view, &tracee, &result);
    bool changed = runs && memcmp(tracee.arguments, entry.arguments, sizeof entry.arguments) != 0;
    /* Left as it was, the call would reach the real file. */
    if ((!runs && !rig_tracee_skip(&tracee, result)) || (changed && !rig_tracee_store(&tracee)))
        kill(thread, SIGKILL);
    if (changed)
        g_hash_table_insert(rewritten, GINT_TO_POINTER(thread), g_memdup2(&entry, sizeof entry));
    ptrace(changed ? PTRACE_SYSCALL : PTRACE_CONT, thread, NULL, NULL);
}

static void resume(rig_view *view, GHashTable *rewritten, pid_t thread, int stop) {
    int event = stop >> 16;
    long signal = WSTOPSIG(stop);
    if (event == PTRACE_EVENT_SECCOMP) {
        enter_call(view, rewritten, thread);
        return;
    }
    const rig_tracee *entry = g_hash_table_lookup(rewritten, GINT_TO_POINTER(thread));
    if (entry && signal == CALL_EXIT_SIGNAL)
        rig_tracee_restore(entry);
    g_hash_table_remove(rewritten, GINT_TO_POINTER(thread));
    if (event == PTRACE_EVENT_STOP && signal != SIGTRAP)
        ptrace(PTRACE_LISTEN, thread, NULL, NULL); /* Ctrl-Z: it stays stopped until SIGCONT. */
    else
        ptrace(PTRACE_CONT, thread, NULL, event || signal == CALL_EXIT_SIGNAL ? 0 : signal);
}

int rig_tracer_run(rig_view *view, pid_t child) {
    g_autoptr(GHashTable) rewritten = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    int change = 0;
    for (pid_t thread; (thread = rig_wait_relaying_signals(child, -1, &change)) > 0;) {
        if (WIFSTOPPED(change))
            resume(view, rewritten, thread, change);
        else if (thread == child)
            break;
    }
    return change;
}
