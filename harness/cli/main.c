#include "base/isolate.h"
#include "base/output.h"
#include "cli/command.h"
#include "cli/terminal.h"

#include <locale.h>
#include <signal.h>

static void leave_no_drafts(int signal_number) {
    rig_output_remove_drafts();
    raise(signal_number);
}

static void handle_signals(void) {
    static const int fatal[] = {RIG_OUTSIDE_SIGNALS};
    struct sigaction action = {.sa_handler = leave_no_drafts, .sa_flags = (int)SA_RESETHAND};
    for (size_t i = 0; i < G_N_ELEMENTS(fatal); i++) {
        struct sigaction inherited;
        if (sigaction(fatal[i], NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN)
            sigaction(fatal[i], &action, NULL);
    }
    /* If it stayed ignored, the end of a child would bring no signal and no status. */
    signal(SIGCHLD, SIG_DFL);
}

int main(int argc, char **argv) {
    /* Only the character set follows the locale. Numbers always have a decimal point. */
    setlocale(LC_CTYPE, "C.UTF-8");
    handle_signals();
    rig_terminal_start();

    g_autoptr(GError) error = NULL;
    int status = rig_dispatch(argv + (argc > 0), &error);
    rig_terminal_clear_progress();
    if (error) {
        rig_warn(error->message);
        status = g_error_matches(error, RIG_ERROR, RIG_ERROR_ENVIRONMENT) ? RIG_EXIT_ENVIRONMENT
                                                                          : RIG_EXIT_BAD_INPUT;
    }
    rig_isolation_finish(status);
    return status;
}
