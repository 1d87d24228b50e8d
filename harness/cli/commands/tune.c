#include "cli/shared.h"
#include "report/tuning_view.h"

/* A profiler trace has the host beside its GPUs, and the settings do not apply there. */
static void drop_hosts(GPtrArray *traces) {
    bool any_gpu = false;
    for (unsigned i = 0; i < traces->len; i++)
        any_gpu |= ((const rig_trace *)traces->pdata[i])->device >= 0;
    for (unsigned i = traces->len; any_gpu && i--;) {
        if (((const rig_trace *)traces->pdata[i])->device < 0)
            g_ptr_array_remove_index(traces, i);
    }
}

static bool tune(const char *const *operands, GError **error) {
    rig_bounds_request bounds;
    if (!rig_sizing_arguments(&bounds, error) || !rig_check_json_argument(operands, error))
        return false;
    g_autoptr(GPtrArray) traces = rig_load_operands(operands, true, error);
    if (!traces)
        return false;
    drop_hosts(traces);
    g_autoptr(rig_tuning) tuning =
        rig_tune((const rig_trace *const *)traces->pdata, traces->len, &bounds, error);
    if (!tuning)
        return false;

    g_autoptr(GString) text = g_string_new(NULL);
    g_autoptr(cJSON) document = rig_document_new("tune", "sim", 0);
    rig_describe_tuning(tuning, text);
    rig_add_tuning_rows(document, tuning);
    return rig_show(text->str, error) && rig_save(document, error);
}

static int run(const char *const *operands, GError **error) {
    return tune(operands, error) ? RIG_EXIT_DONE : RIG_EXIT_ERROR;
}

const rig_command rig_tune_command = {
    .name = "tune",
    .operands = "TRACE...",
    .summary = "Find the best PYTORCH_CUDA_ALLOC_CONF, and the smallest GPU that fits",
    .details = "Several traces get the one setting that is best for the worst of them.\n\n"
               "  allocrig tune snapshot.pickle\n"
               "  allocrig tune rank*.pickle --gpu-memory 24GiB --torch 2.4\n",
    .min_operands = 1,
    .max_operands = G_MAXUINT,
    .options = {rig_bounds_options, rig_trace_options, rig_release_options, rig_json_options},
    .run = run,
};
