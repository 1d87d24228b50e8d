#include "cli/virtual_gpu.h"

#include "base/text.h"
#include "cli/shared.h"
#include "trace/format.h"
#include "vgpu/settings.h"

#include <unistd.h>

/* Enough for the optimizer's state to be made, and for diagnose to see a leak. */
enum { USUAL_STEPS = 5, USUAL_GPUS_PER_NODE = 8, MAX_WORLD_SIZE = 1 << 20 };

static struct {
    char *card, *gpus, *world_size, *steps, *peer_access;
    char **outputs, **writable;
    gboolean allow_writes;
} arguments;

const GOptionEntry rig_virtual_gpu_options[] = {
    RIG_VALUE_OPTION("card", 0, &arguments.card, "NAME",
                     "The card to stand in for, such as a100 or rtx4090 (default h100)"),
    RIG_VALUE_OPTION("gpu-memory", 0, &rig_arguments.gpu_memory, "SIZE",
                     "Give the card this much memory in place of its own"),
    RIG_VALUE_OPTION("overhead", 0, &rig_arguments.overhead, "SIZE",
                     "What the context takes of the card (default 530MiB)"),
    RIG_VALUE_OPTION("gpus", 0, &arguments.gpus, "N", "How many such cards the program sees"),
    RIG_VALUE_OPTION("peer-access", 0, &arguments.peer_access, "yes|no",
                     "Whether they reach each other's memory (default: as the card does)"),
    RIG_VALUE_OPTION("world-size", 0, &arguments.world_size, "N",
                     "Run rank 0 of a distributed job of N ranks, alone"),
    RIG_VALUE_OPTION("steps", 0, &arguments.steps, "N|all",
                     "Stop a PyTorch program after N optimizer steps (default 5)"),
    RIG_LIST_OPTION("output", 'o', &arguments.outputs, "FILE", "Write the trace, as to run.rig"),
    RIG_LIST_OPTION("writable", 0, &arguments.writable, "FOLDER",
                    "Let the program really change this folder"),
    RIG_FLAG_OPTION("allow-writes", 0, &arguments.allow_writes,
                    "Let it really change any file, though what it saves is garbage"),
    {0},
};

static bool choose_card(rig_dry_run_setup *setup, GError **error) {
    setup->card = arguments.card ? rig_card_find(arguments.card) : rig_cards;
    if (setup->card)
        return true;
    g_autoptr(GString) names = g_string_new(NULL);
    for (const rig_card *card = rig_cards; card->name; card++)
        g_string_append_printf(names, "%s%s", names->len ? ", " : "", card->name);
    return rig_bad_input(error,
                         "unknown card '%s'; there are %s. For another, take one of its generation "
                         "and give --gpu-memory",
                         arguments.card, names->str);
}

static bool size_card(rig_dry_run_setup *setup, GError **error) {
    rig_bounds_request request;
    if (!rig_sizing_arguments(&request, error))
        return false;
    setup->total_bytes = request.gpu_memory_bytes == RIG_UNKNOWN ? setup->card->total_bytes
                                                                 : request.gpu_memory_bytes;
    setup->overhead_bytes =
        request.overhead_bytes == RIG_UNKNOWN ? RIG_CONTEXT_BYTES : request.overhead_bytes;
    return setup->overhead_bytes < setup->total_bytes ||
           rig_bad_input(error, "the context alone takes %s of the card's %s; see --overhead",
                         rig_size_text(setup->overhead_bytes).text,
                         rig_size_text(setup->total_bytes).text);
}

static bool count_argument(const char *option, const char *text, uint64_t most, uint64_t *count,
                           GError **error) {
    return rig_count_argument(option, text, count, error) &&
           (!text || (*count >= 1 && *count <= most) ||
            rig_bad_input(error, "%s: it must be from 1 to %s", option, rig_count_text(most).text));
}

static bool count_things(rig_dry_run_setup *setup, GError **error) {
    uint64_t world_size = 0;
    if (!count_argument("--world-size", arguments.world_size, MAX_WORLD_SIZE, &world_size, error))
        return false;
    uint64_t gpus = CLAMP(world_size, 1, USUAL_GPUS_PER_NODE);
    bool all_steps = arguments.steps && g_ascii_strcasecmp(arguments.steps, "all") == 0;
    setup->steps = all_steps ? 0 : USUAL_STEPS;
    if (!count_argument("--gpus", arguments.gpus, RIG_VGPU_MAX_GPUS, &gpus, error) ||
        !count_argument("--steps", all_steps ? NULL : arguments.steps, G_MAXINT, &setup->steps,
                        error))
        return false;
    setup->world_size = (unsigned)world_size;
    setup->gpus = (unsigned)gpus;
    return true;
}

static bool choose_peer_access(rig_dry_run_setup *setup, GError **error) {
    const char *text = arguments.peer_access;
    setup->peer_access = text ? g_ascii_strcasecmp(text, "yes") == 0 : setup->card->peer_access;
    return !text || setup->peer_access || g_ascii_strcasecmp(text, "no") == 0 ||
           rig_bad_input(error, "--peer-access: '%s' is neither yes nor no", text);
}

bool rig_virtual_gpu_arguments(const char *const *command, rig_dry_run_setup *setup,
                               GError **error) {
    *setup = (rig_dry_run_setup){
        .writable = (const char *const *)arguments.writable,
        .unprotected = arguments.allow_writes,
        .output_fd = rig_shows_text() ? -1 : STDERR_FILENO,
        .error_fd = -1,
    };
    const char *output = arguments.outputs ? arguments.outputs[0] : NULL;
    /* Without `--`, the program's own -o would be taken for ours. */
    if (output && (arguments.outputs[1] || strcmp(output, "-") == 0))
        return rig_bad_input(error, "give -o once, with a file, and put -- before the command");
    return choose_card(setup, error) && size_card(setup, error) && count_things(setup, error) &&
           choose_peer_access(setup, error) &&
           rig_check_trace_destination(output, NULL, command, error);
}

bool rig_save_traces(const rig_dry_run_result *result, GError **error) {
    if (!arguments.outputs)
        return true;
    size_t count = MIN(result->uses->len, RIG_MAX_DEVICES);
    g_autofree const rig_trace **traces = g_new(const rig_trace *, count);
    for (size_t i = 0; i < count; i++)
        traces[i] = ((const rig_gpu_use *)result->uses->pdata[i])->trace;
    return rig_write_file(arguments.outputs[0], NULL, traces, count, error);
}
