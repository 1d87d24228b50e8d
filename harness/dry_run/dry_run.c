#include "dry_run/dry_run.h"

#include "dry_run/environment.h"
#include "dry_run/reports.h"
#include "dry_run/sandbox.h"
#include "dry_run/sandbox/scratch.h"
#include "trace/format.h"

const char *rig_certainty_name(rig_certainty certainty) {
    static const char *const names[] = {"exact", "estimate", "upper-bound", "unknown"};
    return names[certainty];
}

void rig_dry_run_result_clear(rig_dry_run_result *result) {
    g_clear_pointer(&result->uses, g_ptr_array_unref);
}

static bool run_in(const char *folder, const rig_dry_run_setup *setup, const char *const *command,
                   int *status, GError **error) {
    g_auto(GStrv) environment = rig_dry_run_environment(setup, folder, error);
    if (!environment)
        return false;
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_add(builder, folder);
    if (setup->writable)
        g_strv_builder_addv(builder, (const char **)setup->writable);
    g_auto(GStrv) writable = g_strv_builder_end(builder);
    rig_sandbox sandbox = {
        command,          environment,    (const char *const *)writable, setup->unprotected,
        setup->output_fd, setup->error_fd};
    return rig_sandbox_run(&sandbox, status, error);
}

/* Each process has the card to itself, so what they need together is only known to lie between the
 * largest of their peaks and the sum. */
static bool is_crowded(const rig_gpu_use *use, const GPtrArray *uses, uint64_t total_bytes) {
    uint64_t sum_bytes = 0;
    for (unsigned i = 0; i < uses->len; i++) {
        const rig_gpu_use *other = uses->pdata[i];
        if (other != use && other->gpu == use->gpu && other->start_us <= use->end_us &&
            use->start_us <= other->end_us)
            sum_bytes += other->peak_used_bytes;
    }
    return sum_bytes && sum_bytes + use->peak_used_bytes > total_bytes;
}

static rig_certainty certainty_of(const rig_gpu_use *use) {
    if (use->cut_short || use->crowded)
        return RIG_UNSURE;
    rig_certainty certainty = use->estimates->len ? RIG_ESTIMATE : RIG_EXACT;
    const rig_read *worst = use->reads->len ? use->reads->pdata[0] : NULL;
    return worst ? MAX(certainty, worst->kind->certainty) : certainty;
}

/* A trace takes its GPU's number, unless an earlier process has. */
static void name_traces(const GPtrArray *uses, unsigned gpus, const char *label) {
    uint64_t taken = 0;
    int next = (int)gpus;
    for (unsigned i = 0; i < uses->len; i++) {
        const rig_gpu_use *use = uses->pdata[i];
        uint64_t bit = UINT64_C(1) << (unsigned)use->gpu % 64;
        use->trace->device = taken & bit ? next++ : use->gpu;
        taken |= bit;
        g_free(use->trace->label);
        use->trace->label = g_strdup(label);
        if (!use->trace->device_type)
            use->trace->device_type = g_strdup("cuda");
    }
}

/* A script or a module says more than its interpreter. */
static char *label_of(const char *const *command) {
    for (const char *const *word = command; *word; word++) {
        if (g_str_has_suffix(*word, ".py"))
            return rig_label_of_path(*word);
    }
    for (const char *const *word = command; *word; word++) {
        if (strcmp(*word, "-m") == 0 && word[1] && word > command && strstr(word[-1], "python"))
            return rig_label_of_path(word[1]);
    }
    return rig_label_of_path(command[0]);
}

static int by_device(const void *a, const void *b) {
    return rig_compare((*(rig_gpu_use *const *)a)->trace->device,
                       (*(rig_gpu_use *const *)b)->trace->device);
}

static void judge(rig_dry_run_result *result, const rig_dry_run_setup *setup) {
    GPtrArray *uses = result->uses;
    bool any_out_of_memory = false;
    for (unsigned i = 0; i < uses->len; i++) {
        rig_gpu_use *use = uses->pdata[i];
        use->peak_used_bytes += setup->overhead_bytes;
        any_out_of_memory |= use->out_of_memory;
        result->failed |= use->cut_short;
    }
    result->failed = (result->failed || result->status) && !any_out_of_memory;
    for (unsigned i = 0; i < uses->len; i++) {
        rig_gpu_use *use = uses->pdata[i];
        use->cut_short = (use->cut_short || (result->status && !use->stopped_after_steps)) &&
                         !use->out_of_memory;
        use->crowded = is_crowded(use, uses, setup->total_bytes);
        use->certainty = certainty_of(use);
        rig_recording *recording = &use->trace->recording;
        recording->dry_run = true;
        recording->ends_early = use->cut_short;
        recording->may_diverge = use->certainty == RIG_UNSURE && !use->cut_short;
    }
}

static bool explain_no_use(const char *program, int status, const char *unusable, GError **error) {
    if (unusable)
        return rig_bad_environment(error, "%s; `pip install torch` gives one, and needs no GPU",
                                   unusable);
    if (status)
        return rig_bad_input(error, "%s: it ended with status %d before it took any GPU memory",
                             program, status);
    return rig_bad_input(
        error, "%s: it took no GPU memory; if it looks for a GPU other than the first, give --gpus",
        program);
}

bool rig_dry_run(const rig_dry_run_setup *setup, const char *const *command,
                 rig_dry_run_result *result, GError **error) {
    g_autofree char *folder = rig_scratch_new(error);
    if (!folder)
        return false;
    g_autofree char *unusable = NULL;
    if (run_in(folder, setup, command, &result->status, error))
        result->uses = rig_read_reports(folder, result->status != 0, &unusable, error);
    rig_scratch_remove(folder);
    if (!result->uses)
        return false;
    g_autofree char *label = label_of(command);
    if (!result->uses->len)
        return explain_no_use(label, result->status, unusable, error);
    name_traces(result->uses, setup->gpus, label);
    g_ptr_array_sort(result->uses, by_device);
    judge(result, setup);
    return true;
}
