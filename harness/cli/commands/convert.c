#include "cli/shared.h"
#include "trace/anonymize.h"
#include "trace/format.h"
#include "trace/restack.h"
#include "trace/window.h"

static struct {
    char *output, *to, *steps, *events;
    gboolean anonymize;
} arguments;

static const GOptionEntry options[] = {
    RIG_VALUE_OPTION("output", 'o', &arguments.output, "FILE",
                     "Where to write; - is standard output, and .gz compresses"),
    RIG_VALUE_OPTION("to", 0, &arguments.to, "FORMAT",
                     "rig, csv, rmm or minimalloc (default: by the file's name)"),
    RIG_VALUE_OPTION("steps", 0, &arguments.steps, "FIRST:END", "Keep only these steps"),
    RIG_VALUE_OPTION("events", 0, &arguments.events, "FIRST:END", "Keep only these events"),
    RIG_FLAG_OPTION("anonymize", 0, &arguments.anonymize,
                    "Drop paths, names and dates, for a public bug report"),
    {0},
};

static bool parse_window(const char *option, const char *text, rig_window *window, GError **error) {
    if (!text)
        return true;
    g_autofree char *copy = g_strdup(text);
    char *end = copy;
    const char *first = strchr(copy, ':') ? strsep(&end, ":") : "";
    *window = (rig_window){0, UINT64_MAX};
    return (rig_count_argument(option, *first ? first : NULL, &window->first, NULL) &&
            rig_count_argument(option, *end ? end : NULL, &window->end, NULL) &&
            window->first < window->end) ||
           rig_bad_input(error,
                         "%s: '%s' is not a window; write 10:20 for numbers 10 to 19, 10: for all "
                         "from 10, or 20 for the first 20",
                         option, text);
}

static bool check_arguments(rig_window *window, GError **error) {
    if (!arguments.output)
        return rig_bad_input(error, "convert needs -o FILE");
    if (strcmp(arguments.output, "-") == 0 && !arguments.to)
        return rig_bad_input(error, "-o - needs --to FORMAT");
    if (arguments.steps && arguments.events)
        return rig_bad_input(error, "give --steps or --events, not both");
    return parse_window("--steps", arguments.steps, window, error) &&
           parse_window("--events", arguments.events, window, error);
}

/* Returns the blocks that the recorded allocator's model holds before `event`, by slot, or NULL. */
static rig_block *modelled_blocks(const rig_trace *trace, size_t event) {
    g_autoptr(rig_allocator_spec) model = rig_recorded_allocator(trace);
    if (!model || !model->table.restore)
        return NULL;
    g_autoptr(rig_target_spec) sim = rig_target_spec_parse(NULL, NULL);
    rig_job job = {trace, model, sim, RIG_UNBOUNDED};
    g_autoptr(rig_replay) replay = rig_replay_open(&job, NULL);
    if (!replay || !rig_replay_advance(replay, event))
        return NULL;
    rig_block *blocks = g_try_new(rig_block, trace->summary.slots);
    for (uint32_t slot = 0; blocks && slot < trace->summary.slots; slot++)
        blocks[slot] = *rig_replay_block(replay, slot);
    return blocks;
}

/* A device with nothing in the window is left out, as long as another has something. */
static bool cut(GPtrArray *traces, rig_window asked, GError **error) {
    g_autoptr(GError) first_reason = NULL;
    for (unsigned i = 0; i < traces->len;) {
        rig_trace *trace = traces->pdata[i];
        rig_window events;
        if (!(arguments.steps ? rig_window_of_steps : rig_window_of_events)(
                trace, asked, &events, first_reason ? NULL : &first_reason)) {
            g_ptr_array_remove_index(traces, i);
            continue;
        }
        g_autofree rig_block *placed = modelled_blocks(trace, events.first);
        rig_trace *part = rig_trace_window(trace, events, placed, error);
        if (!part)
            return false;
        rig_trace_free(trace);
        traces->pdata[i++] = part;
    }
    if (traces->len > 0)
        return rig_drop_unused_stacks(traces, error);
    g_propagate_error(error, g_steal_pointer(&first_reason));
    return false;
}

/* A trace in the folder that is being read is an input too. */
static bool check_outside(const char *operand, GError **error) {
    g_autofree char *input = realpath(operand, NULL);
    g_autofree char *output = realpath(arguments.output, NULL);
    return !input || !output || !g_str_has_prefix(output, input) || output[strlen(input)] != '/' ||
           rig_bad_input(error,
                         "%s: it is an input, as a file of %s, so it will not be overwritten",
                         arguments.output, operand);
}

static bool convert(const char *const *operands, GError **error) {
    rig_window window = {0};
    if (!check_arguments(&window, error))
        return false;
    const rig_format *format = rig_output_format(arguments.to, arguments.output, error);
    if (!format || !check_outside(operands[0], error) ||
        !rig_check_trace_destination(arguments.output, format, operands, error))
        return false;
    g_autoptr(GPtrArray) traces = rig_load_operand(operands[0], error);
    if (!traces)
        return false;
    if ((arguments.steps || arguments.events) && !cut(traces, window, error))
        return rig_failed_at(error, "%s: ", operands[0]);
    return (!arguments.anonymize || rig_anonymize(traces, error)) &&
           rig_write_file(arguments.output, format, (const rig_trace *const *)traces->pdata,
                          traces->len, error);
}

static int run(const char *const *operands, GError **error) {
    return convert(operands, error) ? RIG_EXIT_DONE : RIG_EXIT_ERROR;
}

const rig_command rig_convert_command = {
    .name = "convert",
    .operands = "TRACE -o FILE",
    .summary = "Write a trace, or a part of it, in another format",
    .details =
        "The endings are .rig, .csv, .rmm.csv and .minimalloc.csv. The first two lose nothing.\n"
        "Windows count from 0 and leave END out: 10:20, 10: or just 20. What is live at the\n"
        "start of a window comes with it.\n\n"
        "  allocrig convert snapshot.pickle -o snapshot.rig\n"
        "  allocrig convert snapshot.pickle --steps 10:20 --anonymize -o report.csv.gz\n",
    .min_operands = 1,
    .max_operands = 1,
    .options = {options, rig_trace_options, rig_release_options, rig_force_options},
    .run = run,
};
