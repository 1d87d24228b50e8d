#include "record/record.h"
#include "base/table.h"
#include "base/text.h"
#include "cli/shared.h"
#include "cli/terminal.h"
#include "trace/format.h"

enum { MAX_SHOWN = 10 };

static struct {
    char **outputs;
    gboolean quiet;
} arguments;

static const GOptionEntry options[] = {
    RIG_LIST_OPTION("output", 'o', &arguments.outputs, "FILE",
                    "The trace to write, such as app.rig"),
    RIG_FLAG_OPTION("quiet", 'q', &arguments.quiet, "Do not list what was recorded"),
    {0},
};

/* Without `--`, the -o of a compiler would be taken for ours, and its file overwritten. */
static bool check_output(const char *const *command, GError **error) {
    if (!arguments.outputs || arguments.outputs[1])
        return rig_bad_input(error, "give -o once, and put -- before the command:\n"
                                    "allocrig record -o app.rig -- COMMAND...");
    return rig_check_trace_destination(arguments.outputs[0], NULL, command, error);
}

/* Says whether there are any. */
static bool warn_of_short_logs(const rig_process *processes, size_t count) {
    bool found = false;
    for (size_t i = 0; i < count; i++) {
        if (!processes[i].stopped_by)
            continue;
        g_autofree char *message =
            g_strdup_printf("the trace of %s (device %zu) ends early: its log could not grow: %s",
                            processes[i].trace->label, i, g_strerror(processes[i].stopped_by));
        rig_warn(message);
        found = true;
    }
    return found;
}

/* On standard error, as standard output is the program's. */
static void list_processes(const rig_process *processes, size_t count) {
    g_autoptr(rig_table) table = rig_table_new("rlrrrr");
    rig_table_add(table, "device", "program", "pid", "threads", "allocations", "peak live");
    for (size_t i = 0; i < MIN(count, MAX_SHOWN); i++) {
        const rig_trace *trace = processes[i].trace;
        g_autofree char *id = g_strdup_printf("%d", processes[i].id);
        rig_table_add(table, rig_count_text(i).text, trace->label, id,
                      rig_count_text(trace->summary.threads).text,
                      rig_count_text(trace->summary.allocations).text,
                      rig_size_text(trace->summary.peak_live_bytes).text);
    }
    g_autoptr(GString) text = g_string_new(NULL);
    g_string_printf(text, "wrote %s\n", arguments.outputs[0]);
    rig_table_render(table, "  ", text);
    if (count > MAX_SHOWN)
        g_string_append_printf(text, "  and %s more", rig_count_text(count - MAX_SHOWN).text);
    rig_warn(g_strchomp(text->str));
}

static int record(const char *const *command, GError **error) {
    g_auto(rig_recorded_command) recorded = {0};
    if (!check_output(command, error) || !rig_record(command, &recorded, error))
        return RIG_EXIT_ERROR;
    const rig_process *processes = recorded.processes.items;
    size_t count = MIN(recorded.processes.count, RIG_MAX_DEVICES);
    g_autofree const rig_trace **traces = g_new(const rig_trace *, count);
    for (size_t i = 0; i < count; i++)
        traces[i] = processes[i].trace;
    if (!rig_write_file(arguments.outputs[0], NULL, traces, count, error))
        return RIG_EXIT_ERROR;

    if (!arguments.quiet)
        list_processes(processes, count);
    if (count < recorded.processes.count)
        rig_warn("a file cannot hold that many processes: those that allocated least are left out");
    if (!warn_of_short_logs(processes, recorded.processes.count) || recorded.status)
        return recorded.status;
    rig_bad_environment(error, "%s: the recording is cut short; set TMPDIR to a folder with room",
                        arguments.outputs[0]);
    return RIG_EXIT_ERROR;
}

const rig_command rig_record_command = {
    .name = "record",
    .operands = "-o FILE -- COMMAND...",
    .summary = "Run a program, and record its calls to malloc and free as a trace",
    .details =
        "Each process becomes a device of the file, with the busiest as device 0. The exit status\n"
        "is the program's, and the trace is written even if the program is killed. Logs are kept\n"
        "under TMPDIR until then. For PyTorch's tensors, see `python -m allocrig record "
        "--help`.\n\n"
        "  allocrig record -o cc.rig -- gcc -O2 -c main.c\n"
        "  allocrig run cc.rig --device 0 -t cpu -a glibc -a jemalloc\n",
    .min_operands = 1,
    .max_operands = G_MAXUINT,
    .options = {options, rig_force_options},
    .run = record,
};
