#include "cli/shared.h"
#include "cli/virtual_gpu.h"
#include "report/dry_run_view.h"

static int dry_run(const char *const *command, GError **error) {
    rig_dry_run_setup setup;
    g_auto(rig_dry_run_result) result = {0};
    if (!rig_virtual_gpu_arguments(command, &setup, error) ||
        !rig_dry_run(&setup, command, &result, error))
        return RIG_EXIT_ERROR;
    g_autoptr(GString) text = g_string_new(NULL);
    rig_describe_dry_run(&setup, &result, text);
    g_autoptr(cJSON) document = rig_document_new("dry-run", NULL, 0);
    rig_add_dry_run_rows(document, &setup, &result);
    if (!rig_save_traces(&result, error) || !rig_show(text->str, error) ||
        !rig_save(document, error))
        return RIG_EXIT_ERROR;
    if (!result.failed)
        return RIG_EXIT_DONE;
    rig_bad_input(
        error,
        "the command ended with status %d before its work was done, and not for lack of GPU memory",
        result.status);
    return RIG_EXIT_ERROR;
}

const rig_command rig_dry_run_command = {
    .name = "dry-run",
    .operands = "-- COMMAND...",
    .summary = "Run a CUDA program with no GPU, and get the memory that it would use",
    .details =
        "The program runs unmodified on a simulated GPU that computes nothing. It believes that\n"
        "it writes files, but none is changed. Only the certainty `exact` is promised to the "
        "byte.\n\n"
        "  allocrig dry-run --card a100 -o run.rig -- python train.py\n"
        "  allocrig dry-run --world-size 64 -- python fsdp.py\n",
    .min_operands = 1,
    .max_operands = G_MAXUINT,
    .options = {rig_virtual_gpu_options, rig_json_options},
    .run = dry_run,
};
