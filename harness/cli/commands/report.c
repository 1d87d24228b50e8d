#include "cli/shared.h"
#include "cli/terminal.h"
#include "report/page/page.h"
#include "results/json_read.h"
#include "results/results.h"
#include "trace/format.h"

static char *output_argument;

static const GOptionEntry options[] = {
    RIG_VALUE_OPTION("output", 'o', &output_argument, "FILE", "The page to write"),
    {0},
};

static bool add_result_set(cJSON *page, const char *name, cJSON *documents, GError **error) {
    g_autoptr(cJSON) merged = rig_results_merge(documents, error);
    if (merged)
        rig_page_add_results(page, name, merged);
    return merged != NULL;
}

/* Each operand is a point of the trends, except that shards of one set make one together. */
static bool add_results(cJSON *page, const GPtrArray *operands, GError **error) {
    g_autoptr(cJSON) set = NULL;
    g_autofree char *name = NULL;
    for (unsigned i = 0; operands->pdata[i]; i++) {
        g_autoptr(cJSON) loaded =
            rig_results_load((const char *[]){operands->pdata[i], NULL}, error);
        if (!loaded)
            return false;
        if (set && cJSON_GetArraySize(loaded) == 1 && rig_results_lack_shard(set, loaded->child)) {
            cJSON_AddItemToArray(set, cJSON_DetachItemFromArray(loaded, 0));
            continue;
        }
        if (set && !add_result_set(page, name, set, error))
            return false;
        cJSON_Delete(set);
        g_free(name);
        set = g_steal_pointer(&loaded);
        name = rig_label_of_path(operands->pdata[i]);
    }
    return !set || add_result_set(page, name, set, error);
}

/* Otherwise only someone who opens the page would learn of it. */
static void warn_of_crashes(const cJSON *section) {
    for (const cJSON *run = rig_json_at(section, "runs")->child; run; run = run->next) {
        if (!rig_json_at(run, "crash"))
            continue;
        g_autofree char *message =
            g_strdup_printf("%s: %s %s", rig_json_text_at(run, "trace"),
                            rig_json_text_at(run, "allocator"), rig_json_text_at(run, "crash"));
        rig_warn(message);
    }
}

static bool add_traces(cJSON *page, const char *const *operands, GError **error) {
    rig_bounds_request request;
    g_autoptr(rig_target_spec) target = rig_target_argument(error);
    g_autoptr(GPtrArray) traces = target && rig_bounds_arguments(&request, error)
                                      ? rig_load_operands(operands, true, error)
                                      : NULL;
    for (unsigned i = 0; traces && i < traces->len; i++) {
        g_autoptr(GPtrArray) allocators = rig_allocator_arguments(traces->pdata[i], target, error);
        if (!allocators)
            return false;
        g_autofree rig_job *jobs = rig_jobs_for(traces->pdata[i], allocators, target, &request);
        if (!rig_page_add_trace(page, jobs, allocators->len, &request, traces->len, error))
            return false;
        warn_of_crashes(cJSON_GetArrayItem(rig_json_at(page, "traces"), (int)i));
    }
    return traces != NULL;
}

static int run(const char *const *operands, GError **error) {
    if (!output_argument) {
        rig_bad_input(error, "name the page to write, as in -o report.html");
        return RIG_EXIT_ERROR;
    }
    g_autoptr(GPtrArray) traces = g_ptr_array_new();
    g_autoptr(GPtrArray) results = g_ptr_array_new();
    for (const char *const *operand = operands; *operand; operand++)
        g_ptr_array_add(rig_holds_results(*operand) ? results : traces, (char *)*operand);
    g_ptr_array_add(traces, NULL);
    g_ptr_array_add(results, NULL);
    g_auto(GStrv) files = rig_results_files((const char *const *)results->pdata, error);
    g_autoptr(cJSON) page = rig_page_new();
    const rig_destination output = {output_argument, RIG_OUTPUT_PAGE};
    return files && rig_check_destinations(&output, 1, (const char *const *)files, error) &&
                   rig_check_destinations(&output, 1, operands, error) &&
                   add_results(page, results, error) &&
                   add_traces(page, (const char *const *)traces->pdata, error) &&
                   rig_page_write(page, output_argument, error)
               ? RIG_EXIT_DONE
               : RIG_EXIT_ERROR;
}

const rig_command rig_report_command = {
    .name = "report",
    .operands = "TRACE|RESULTS...",
    .summary = "Write one self-contained HTML page that shows the memory",
    .details =
        "A trace gets its verdict, its best setting and pictures of its memory. Result files of\n"
        "run or bench get comparisons, and trends in the order given.\n\n"
        "  allocrig report snapshot.pickle -o report.html\n"
        "  allocrig report monday.json tuesday.json -o trend.html\n",
    .min_operands = 1,
    .max_operands = G_MAXUINT,
    .options = {options, rig_allocator_options, rig_target_options, rig_bounds_options,
                rig_trace_options, rig_release_options, rig_force_options},
    .run = run,
};
