#include "cli/shard.h"
#include "cli/shared.h"
#include "report/run_row.h"

typedef struct {
    const rig_target_spec *target;
    rig_bounds_request bounds;
    GPtrArray *allocators; /* NULL if none was named. */
    cJSON *document;
    bool shown_any;
} run_state;

/* The recorded settings, and beside them the setting that most often helps. */
static GPtrArray *default_allocators(const rig_trace *trace, const rig_target_spec *target,
                                     GError **error) {
    static const char *const usual[] = {"torch", "torch,expandable_segments:True", NULL};
    GPtrArray *specs = rig_allocator_specs_parse(usual, target, error);
    g_autoptr(rig_allocator_spec) recorded = rig_recorded_allocator(trace);
    for (unsigned i = 0; specs && recorded && i < specs->len; i++) {
        if (rig_allocator_specs_agree(recorded, specs->pdata[i]))
            return specs;
    }
    if (specs && recorded)
        g_ptr_array_insert(specs, 0, g_steal_pointer(&recorded));
    return specs;
}

static bool run_trace(const rig_trace *trace, void *context, GError **error) {
    run_state *state = context;
    g_autoptr(GPtrArray) allocators = state->allocators
                                          ? g_ptr_array_ref(state->allocators)
                                          : default_allocators(trace, state->target, error);
    if (!allocators)
        return false;
    g_autofree rig_job *jobs = g_new0(rig_job, allocators->len);
    g_autofree rig_evaluation *evaluations = g_new0(rig_evaluation, allocators->len);
    for (unsigned i = 0; i < allocators->len; i++) {
        jobs[i] = (rig_job){trace, allocators->pdata[i], state->target,
                            rig_bounds_resolve(&state->bounds, trace)};
        if (!rig_evaluate(&jobs[i], &evaluations[i], error))
            return false;
        rig_add_run_row(state->document, &jobs[i], &evaluations[i]);
    }
    g_autoptr(GString) text = g_string_new(state->shown_any ? "\n" : "");
    state->shown_any = true;
    rig_describe_runs(jobs, evaluations, allocators->len, text);
    return rig_show(text->str, error);
}

static int run(const char *const *operands, GError **error) {
    g_autoptr(rig_target_spec) target = rig_target_argument(error);
    run_state state = {.target = target};
    if (!target || !rig_bounds_arguments(&state.bounds, error) ||
        !rig_check_json_argument(operands, error))
        return RIG_EXIT_ERROR;
    g_autoptr(GPtrArray) allocators = NULL;
    if (rig_arguments.allocators) {
        allocators =
            rig_allocator_specs_parse((const char *const *)rig_arguments.allocators, target, error);
        if (!allocators)
            return RIG_EXIT_ERROR;
    }
    g_autoptr(cJSON) document = rig_document_new("run", target->text, 0);
    state.allocators = allocators;
    state.document = document;
    g_autofree const char **chosen = rig_shard_operands(operands, document, error);
    return chosen && rig_visit_traces(chosen, true, run_trace, &state, error) && rig_save(document, error)
               ? RIG_EXIT_DONE
               : RIG_EXIT_ERROR;
}

const rig_command rig_run_command = {
    .name = "run",
    .operands = "TRACE...",
    .summary = "Replay traces against allocators, and compare memory and speed",
    .details = "With no -a, it compares the recorded settings, torch, and expandable segments.\n"
               "Replay speed is that of the code here: a model's is not the original's.\n\n"
               "  allocrig run snapshot.pickle -a torch -a torch,expandable_segments:True\n"
               "  allocrig run snapshot.pickle --gpu-memory 24GiB --json out.json\n",
    .min_operands = 1,
    .max_operands = G_MAXUINT,
    .options = {rig_allocator_options, rig_target_options, rig_bounds_options, rig_trace_options,
                rig_shard_options, rig_json_options},
    .run = run,
};
