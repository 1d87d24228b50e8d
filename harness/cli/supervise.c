#include "cli/supervise.h"

#include "base/isolate.h"
#include "base/output.h"
#include "cli/shared.h"
#include "cli/terminal.h"
#include "replay/plugin.h"

#include <signal.h>

/* A shorter --timeout suits the calls of `stress`, but not the loading of a library. */
static const double shortest_timeout_seconds = 1;

/* These come from the user, a reader of our output or the system, and are no plugin's fault. */
static bool came_from_outside(int signal_number) {
    static const int signals[] = {RIG_OUTSIDE_SIGNALS, SIGKILL};
    for (size_t i = 0; i < G_N_ELEMENTS(signals); i++) {
        if (signals[i] == signal_number)
            return true;
    }
    return false;
}

static G_NORETURN void conclude(const rig_ending *ending, const char *subject, int status) {
    rig_output_remove_drafts();
    rig_terminal_clear_progress();
    if (came_from_outside(ending->signal))
        raise(ending->signal);
    if (ending->kind != RIG_FINISHED) {
        g_autofree char *message = g_strdup_printf("%s: it %s", subject, ending->text);
        rig_warn(message);
        status = RIG_EXIT_BAD_INPUT;
    }
    _Exit(status);
}

static bool go_on_in_child(GError **error) {
    rig_plugin_before_loading(NULL);
    return rig_output_prepare_fork(error) && rig_isolate_rest(conclude, error);
}

bool rig_supervise_plugins(GError **error) {
    double seconds = 0;
    if (!rig_seconds_argument("--timeout", rig_arguments.timeout, &seconds, error))
        return false;
    if (rig_arguments.timeout)
        rig_isolation_set_timeout(MAX(seconds, shortest_timeout_seconds));
    rig_plugin_before_loading(go_on_in_child);
    return true;
}
