#include "cli/checking.h"

#include "cli/shared.h"
#include "cli/terminal.h"
#include "report/run_row.h"
#include "stress/describe.h"

static struct {
    gboolean check;
    char *fail_call;
} arguments;

const GOptionEntry rig_check_options[] = {
    RIG_FLAG_OPTION("check", 0, &arguments.check,
                    "Apply the checks of `stress` first, and exit with 1 if one fails"),
    RIG_VALUE_OPTION("fail-call", 0, &arguments.fail_call, "N[+]",
                     "In the check, refuse driver call N; with +, all later ones too"),
    {0},
};

bool rig_timeout_argument(const rig_target_spec *target, double *seconds, GError **error) {
    *seconds = rig_default_hang_seconds(target);
    return rig_seconds_argument("--timeout", rig_arguments.timeout, seconds, error);
}

static bool fault_argument(rig_fault *fault, GError **error) {
    const char *text = arguments.fail_call;
    if (!text)
        return true;
    fault->lasting = g_str_has_suffix(text, "+");
    g_autofree char *number = g_strndup(text, strlen(text) - fault->lasting);
    return g_ascii_string_to_unsigned(number, 10, 1, UINT64_MAX, &fault->call, NULL) ||
           rig_bad_input(error, "--fail-call: '%s' is not a call's number, such as 3 or 3+", text);
}

bool rig_check_if_asked(const rig_job *job, bool *passed, GError **error) {
    *passed = true;
    if (!arguments.check)
        return !arguments.fail_call ||
               rig_bad_input(error, "--fail-call: refused calls need --check");
    rig_trial trial = {*job};
    double hang_seconds = 0;
    rig_finding finding;
    if (!fault_argument(&trial.fault, error) ||
        !rig_timeout_argument(job->target, &hang_seconds, error) ||
        !rig_check_trial(&trial, hang_seconds, false, &finding, error))
        return false;
    if (finding.kind == RIG_FOUND_NOTHING)
        return true;

    *passed = false;
    g_autoptr(GString) text = g_string_new(NULL);
    rig_describe_trace_name(job->trace, text);
    g_string_append_printf(text, ": %s failed a check: ", job->allocator->text);
    rig_describe_finding(&finding, trial.fault, text);
    g_string_append_c(text, '\n');
    if (finding.event != RIG_NO_EVENT)
        rig_describe_stack(job->trace, finding.event, "    ", text);
    rig_warn(g_strchomp(text->str));
    return true;
}

static void append_word(GString *command, const char *word) {
    static const char plain[] = G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-+./,:";
    g_autofree char *quoted = word[strspn(word, plain)] ? g_shell_quote(word) : g_strdup(word);
    g_string_append_printf(command, " %s", quoted);
}

static void append_size(GString *command, const char *option, uint64_t bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB"};
    size_t unit = 0;
    for (; bytes && bytes % RIG_KIB == 0 && unit + 1 < G_N_ELEMENTS(units); unit++)
        bytes /= RIG_KIB;
    g_string_append_printf(command, " %s %" G_GUINT64_FORMAT "%s", option, bytes, units[unit]);
}

char *rig_replay_command(const rig_trial *trial, const char *path, bool checked) {
    const rig_job *job = &trial->job;
    const char *start = checked ? "allocrig run --check" : "allocrig run";
    GString *command = g_string_new(trial->original ? "allocrig stress" : start);
    append_word(command, path);
    g_string_append(command, " -a");
    append_word(command, job->allocator->argument);
    if (trial->original) {
        g_string_append(command, " --against");
        append_word(command, trial->original->argument);
    }
    if (strcmp(job->target->text, rig_drivers[0]->name) != 0) {
        g_string_append(command, " -t");
        append_word(command, job->target->text);
    }
    if (job->bounds.limit_bytes != RIG_UNLIMITED)
        append_size(command, "--limit", job->bounds.limit_bytes);
    if (job->bounds.card_bytes) {
        append_size(command, "--gpu-memory", job->bounds.card_bytes);
        append_size(command, "--overhead", job->bounds.card_bytes - job->bounds.capacity_bytes);
    }
    if (trial->fault.call)
        g_string_append_printf(command, " --fail-call %" G_GUINT64_FORMAT "%s", trial->fault.call,
                               trial->fault.lasting ? "+" : "");
    if (checked && rig_arguments.timeout) {
        g_string_append(command, " --timeout");
        append_word(command, rig_arguments.timeout);
    }
    return g_string_free(command, false);
}
