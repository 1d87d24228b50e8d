#include "base/text.h"
#include "cli/shared.h"
#include "cli/terminal.h"
#include "cli/virtual_gpu.h"
#include "report/dry_run_view.h"

static char *range_argument;

static const GOptionEntry options[] = {
    RIG_VALUE_OPTION("range", 0, &range_argument, "LOW:HIGH",
                     "The whole numbers to search, both included"),
    {0},
};

static bool read_range(uint64_t *low, uint64_t *high, GError **error) {
    g_auto(GStrv) ends = g_strsplit(range_argument ? range_argument : "", ":", -1);
    return (g_strv_length(ends) == 2 &&
            g_ascii_string_to_unsigned(ends[0], 10, 0, RIG_MAX_BYTES, low, NULL) &&
            g_ascii_string_to_unsigned(ends[1], 10, *low, RIG_MAX_BYTES, high, NULL)) ||
           rig_bad_input(error,
                         "give --range LOW:HIGH, two whole numbers in order, as in --range 1:512");
}

static bool check_placeholder(const char *const *command, GError **error) {
    while (*command && !strstr(*command, RIG_FIT_PLACEHOLDER))
        command++;
    return *command ||
           rig_bad_input(
               error, "put " RIG_FIT_PLACEHOLDER
                      " where the number goes in the command, as in --batch " RIG_FIT_PLACEHOLDER);
}

static void show_try(const rig_try *done) {
    g_autofree char *message = g_strdup_printf(
        "with %s: %s", rig_count_text(done->value).text,
        done->out_of_memory ? "out of memory" : rig_size_text(done->peak_used_bytes).text);
    if (rig_shows_text())
        rig_warn(message);
}

static int fit(const char *const *command, GError **error) {
    uint64_t low = 0;
    uint64_t high = 0;
    rig_dry_run_setup setup;
    g_auto(rig_fit_result) result = {0};
    if (!read_range(&low, &high, error) || !check_placeholder(command, error) ||
        !rig_virtual_gpu_arguments(command, &setup, error) ||
        !rig_find_fit(&setup, command, low, high, show_try, &result, error))
        return RIG_EXIT_ERROR;
    g_autoptr(GString) text = g_string_new(NULL);
    rig_describe_fit(&setup, &result, text);
    g_autoptr(cJSON) document = rig_document_new("fit", NULL, 0);
    rig_add_fit_row(document, &setup, &result);
    return rig_save_traces(&result.run, error) && rig_show(text->str, error) &&
                   rig_save(document, error)
               ? RIG_EXIT_DONE
               : RIG_EXIT_ERROR;
}

const rig_command rig_fit_command = {
    .name = "fit",
    .operands = "--range LOW:HIGH -- COMMAND...",
    .summary = "Find the largest batch, or other number, with which a program fits a card",
    .details =
        "Each try is a dry run with a number in place of {}, and halves the range. With -o, the\n"
        "trace is that of the largest number that fits.\n\n"
        "  allocrig fit --card rtx4090 --range 1:512 -- python train.py --batch {}\n",
    .min_operands = 1,
    .max_operands = G_MAXUINT,
    .options = {options, rig_virtual_gpu_options, rig_json_options},
    .run = fit,
};
