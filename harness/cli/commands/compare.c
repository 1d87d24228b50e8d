#include "base/output.h"
#include "cli/outputs.h"
#include "cli/shared.h"
#include "report/comparison/comparison.h"
#include "results/results.h"

static const double default_alpha = 0.05;

static struct {
    char **thresholds;
    char *alpha, *markdown, *junit;
    gboolean all;
} arguments;

static const GOptionEntry options[] = {
    RIG_LIST_OPTION("threshold", 0, &arguments.thresholds, "METRIC=LIMIT",
                    "How far a metric may grow: 5%, 2MiB or off; repeat it for others"),
    RIG_VALUE_OPTION("alpha", 0, &arguments.alpha, "P",
                     "The significance level for all timings together (default 0.05)"),
    RIG_FLAG_OPTION("all", 0, &arguments.all, "Show unchanged rows in a long table too"),
    RIG_VALUE_OPTION("markdown", 0, &arguments.markdown, "FILE",
                     "Write Markdown for a pull request; - is standard output"),
    RIG_VALUE_OPTION("junit", 0, &arguments.junit, "FILE", "Write JUnit XML; - is standard output"),
    {0},
};

/* The old results are the first operand, and those after it that are its other shards. */
static bool read_sides(const char *const *operands, cJSON **old_results, cJSON **new_results,
                       GError **error) {
    g_autoptr(cJSON) old_documents = cJSON_CreateArray();
    g_autoptr(cJSON) new_documents = cJSON_CreateArray();
    for (; *operands; operands++) {
        g_autoptr(cJSON) loaded = rig_results_load((const char *[]){*operands, NULL}, error);
        if (!loaded)
            return false;
        bool is_old = operands[1] && !new_documents->child &&
                      rig_results_lack_shard(old_documents, loaded->child);
        rig_json_move_items(loaded, is_old ? old_documents : new_documents);
    }
    *old_results = rig_results_merge(old_documents, error);
    if (*old_results && cJSON_GetArraySize(rig_json_at(*old_results, "results")) == 0)
        return rig_bad_input(error, "the old results have no rows, so the gate would hold nothing");
    return *old_results && (*new_results = rig_results_merge(new_documents, error));
}

/* The command line overrides the thresholds that a suite has put in its results. */
static bool read_gate(const cJSON *new_results, rig_gate *gate, GError **error) {
    *gate = (rig_gate){.alpha = default_alpha};
    char *end = "";
    if (arguments.alpha)
        gate->alpha = g_ascii_strtod(arguments.alpha, &end);
    if (*end || !(gate->alpha > 0 && gate->alpha < 1))
        return rig_bad_input(error, "--alpha: '%s' is not between 0 and 1", arguments.alpha);
    if (!rig_thresholds_set_all(&gate->thresholds, rig_json_at(new_results, "context.thresholds"),
                                error))
        return rig_failed_at(error, "the new results: ");
    for (char **text = arguments.thresholds; text && *text; text++) {
        g_auto(GStrv) parts = g_strsplit_set(*text, "=:", 2);
        if (g_strv_length(parts) != 2)
            return rig_bad_input(
                error, "--threshold: '%s' is not METRIC=LIMIT, as in peak_reserved_bytes=2%%",
                *text);
        if (!rig_thresholds_set(&gate->thresholds, g_strstrip(parts[0]), g_strstrip(parts[1]),
                                error))
            return rig_failed_at(error, "--threshold: ");
    }
    return true;
}

static bool report(const rig_comparison *comparison, const rig_gate *gate, bool quiet,
                   GError **error) {
    g_autofree char *table = rig_comparison_terminal(comparison, arguments.all);
    g_autofree char *markdown =
        arguments.markdown ? rig_comparison_markdown(comparison, arguments.all) : NULL;
    g_autofree char *junit = arguments.junit ? rig_comparison_junit(comparison) : NULL;
    g_autoptr(cJSON) document = rig_arguments.json ? rig_comparison_json(comparison, gate) : NULL;
    return (quiet || rig_show(table, error)) &&
           (!markdown || rig_output_write_text(arguments.markdown, markdown, error)) &&
           (!junit || rig_output_write_text(arguments.junit, junit, error)) &&
           rig_save(document, error);
}

static int compare(const char *const *operands, GError **error) {
    const rig_destination outputs[] = {{rig_arguments.json, RIG_OUTPUT_COMPARISON},
                                       {arguments.markdown, RIG_OUTPUT_MARKDOWN},
                                       {arguments.junit, RIG_OUTPUT_JUNIT}};
    bool quiet = rig_takes_standard_output(outputs, G_N_ELEMENTS(outputs));
    g_autoptr(cJSON) old_results = NULL;
    g_autoptr(cJSON) new_results = NULL;
    rig_gate gate;
    g_auto(GStrv) inputs = rig_results_files(operands, error);
    if (!inputs ||
        !rig_check_destinations(outputs, G_N_ELEMENTS(outputs), (const char *const *)inputs,
                                error) ||
        !read_sides(operands, &old_results, &new_results, error) ||
        !read_gate(new_results, &gate, error))
        return RIG_EXIT_ERROR;
    g_autoptr(rig_comparison) comparison =
        rig_compare_results(old_results, new_results, &gate, error);
    if (!comparison || !report(comparison, &gate, quiet, error))
        return RIG_EXIT_ERROR;
    return rig_comparison_failures(comparison) ? RIG_EXIT_CHECK_FAILED : RIG_EXIT_DONE;
}

const rig_command rig_compare_command = {
    .name = "compare",
    .operands = "OLD.json NEW.json",
    .summary = "Compare two results of run or bench, and fail on a regression",
    .details =
        "It exits with 1 on a regression, a new out-of-memory, a missing row, a crash or a "
        "recording\n"
        "that was cut short. Rows pair by label, device, allocator and target; a recorded job's\n"
        "processes pair by program. Each side may be a folder, an archive, or all of its "
        "shards.\n\n"
        "Same trace: any growth of simulated memory fails, and so does a significant slowdown of\n"
        "more than 10%. Freshly recorded trace: more than 1% of growth in live bytes fails.\n\n"
        "Metrics: peak_live_bytes, peak_requested_bytes, peak_allocated_bytes,\n"
        "peak_reserved_bytes, final_reserved_bytes, stranded_bytes, waste, driver_calls,\n"
        "warm_time, cold_time.\n\n"
        "  allocrig compare baseline.json new.json --threshold peak_live_bytes=3%\n"
        "  allocrig compare baseline.json shard-*.json --markdown comment.md\n",
    .min_operands = 2,
    .max_operands = G_MAXUINT,
    .options = {options, rig_json_options},
    .run = compare,
};
