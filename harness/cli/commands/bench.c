#include "report/bench/bench.h"
#include "analysis/compare/metrics.h"
#include "base/clock.h"
#include "base/output.h"
#include "bench/plan.h"
#include "cli/shard.h"
#include "cli/shared.h"
#include "cli/terminal.h"
#include "results/json_read.h"

#include <sys/stat.h>

/* Each save writes all rows again. Beyond this much in all, saving gets a tenth of the time. */
enum { FREE_SAVING_NS = 20000000 };

static struct {
    char **targets;
    char *suite, *threads, *github_action, *bencher;
    gboolean memory_only;
} arguments;

static const GOptionEntry options[] = {
    RIG_LIST_OPTION("target", 't', &arguments.targets, "TARGET",
                    "Where memory comes from (default sim); repeat it for several"),
    RIG_VALUE_OPTION("gpu", 0, &rig_arguments.gpu, "N", "The GPU that the cuda target uses"),
    RIG_VALUE_OPTION("suite", 0, &arguments.suite, "FILE",
                     "Read the matrix from a JSON file, or run quick, full or native"),
    RIG_VALUE_OPTION("threads", 0, &arguments.threads, "N",
                     "Also time 1, 2, 4... N copies at once, or a list such as 1,6"),
    RIG_FLAG_OPTION("memory-only", 0, &arguments.memory_only, "Time nothing"),
    RIG_VALUE_OPTION("github-action", 0, &arguments.github_action, "FILE",
                     "Write input for github-action-benchmark (customSmallerIsBetter)"),
    RIG_VALUE_OPTION("bencher", 0, &arguments.bencher, "FILE", "Write Bencher Metric Format"),
    {0},
};

typedef struct {
    rig_runner runner;
    rig_bounds_request bounds;
    cJSON *document;
    bool quiet, shown_any, matched_any;
    int64_t start_ns, saving_ns;
    rig_contest_setup setup;
    rig_bounds_request trace_bounds;
} bench_state;

static void apply_targets(rig_suite *suite) {
    if (arguments.targets)
        g_array_set_size(suite->targets, 0);
    for (char **text = arguments.targets; text && *text; text++)
        rig_suite_add_target(suite, *text);
    if (suite->targets->len == 0)
        rig_suite_add_target(suite, rig_arguments.gpu ? "cuda" : rig_drivers[0]->name);
    for (unsigned i = 0; i < suite->targets->len; i++) {
        rig_suite_target *target = &g_array_index(suite->targets, rig_suite_target, i);
        if (rig_arguments.allocators)
            g_ptr_array_set_size(target->allocators, 0);
        if (!rig_arguments.gpu || !g_str_has_prefix(target->text, "cuda"))
            continue;
        g_autofree char *text = g_strconcat(target->text, ",gpu:", rig_arguments.gpu, NULL);
        target->text = g_string_chunk_insert(suite->texts, text);
    }
}

/* What the command line names replaces that part of the suite. */
static rig_suite *read_suite(const char *const *operands, GError **error) {
    g_autoptr(rig_suite) suite =
        arguments.suite ? rig_suite_read(arguments.suite, error) : rig_suite_new();
    if (!suite)
        return NULL;
    for (unsigned own_traces = 0; *operands; operands++) {
        if (g_str_has_prefix(*operands, RIG_RUNNER_FLAG_PREFIX)) {
            g_ptr_array_add(suite->flags, (char *)*operands);
            continue;
        }
        g_array_set_size(suite->traces, own_traces++);
        rig_suite_add_trace(suite, *operands, NULL);
    }
    g_ptr_array_add(suite->flags, NULL);
    if (rig_arguments.allocators)
        g_ptr_array_set_size(suite->allocators, 0);
    for (char **text = rig_arguments.allocators; text && *text; text++)
        g_ptr_array_add(suite->allocators, *text);
    if (arguments.threads)
        suite->threads = arguments.threads;
    apply_targets(suite);

    if (!rig_thresholds_set_all(&(rig_thresholds){0}, suite->thresholds, error))
        g_prefix_error(error, "%s: ", arguments.suite);
    else if (suite->traces->len == 0)
        rig_bad_input(error, "there is nothing to time: name a TRACE, or try --suite quick");
    else
        return g_steal_pointer(&suite);
    return NULL;
}

static bool check_outputs(bench_state *state, const rig_suite *suite, GError **error) {
    g_autofree const char **inputs = g_new0(const char *, suite->traces->len + 2);
    for (unsigned i = 0; i < suite->traces->len; i++)
        inputs[i] = g_array_index(suite->traces, rig_suite_trace, i).argument;
    inputs[suite->traces->len] = suite->path;
    const rig_destination outputs[] = {
        {arguments.github_action, RIG_OUTPUT_GITHUB_ACTION},
        {arguments.bencher, RIG_OUTPUT_BENCHER},
        {state->runner.out_path, RIG_OUTPUT_GBENCH},
        {state->runner.display_format ? "-" : NULL, RIG_OUTPUT_GBENCH},
    };
    state->quiet = rig_takes_standard_output(outputs, G_N_ELEMENTS(outputs));
    return rig_check_destinations(outputs, G_N_ELEMENTS(outputs), inputs, error);
}

/* A file can be replaced as results come. A pipe or a terminal gets them once, at the end. */
static bool is_due(const char *path, bool finished) {
    struct stat status;
    return path && (finished || (!rig_output_is_standard(path) &&
                                 (stat(path, &status) != 0 || S_ISREG(status.st_mode))));
}

static bool export(const char *path, cJSON *(*convert)(const cJSON *), const cJSON *document,
                   GError **error) {
    g_autoptr(cJSON) converted = convert(document);
    return rig_json_write(converted, path, error);
}

static bool save(bench_state *state, bool finished, GError **error) {
    int64_t start_ns = rig_now_ns();
    cJSON_ReplaceItemInObject(rig_json_at(state->document, "context"), "finished",
                              cJSON_CreateBool(finished));
    const rig_runner *runner = &state->runner;
    bool saved =
        (!is_due(rig_arguments.json, finished) || rig_save(state->document, error)) &&
        (!is_due(arguments.github_action, finished) ||
         export(arguments.github_action, rig_export_github_action, state->document, error)) &&
        (!is_due(arguments.bencher, finished) ||
         export(arguments.bencher, rig_export_bencher, state->document, error)) &&
        (!is_due(runner->out_path, finished) ||
         rig_output_write_text(runner->out_path, runner->gbench->report(runner->out_format),
                               error));
    state->saving_ns += rig_now_ns() - start_ns;
    return saved;
}

static bool can_afford_saving(const bench_state *state) {
    return state->saving_ns < FREE_SAVING_NS + (rig_now_ns() - state->start_ns) / 10;
}

static bool bench_trace(const rig_trace *trace, void *context, GError **error) {
    bench_state *state = context;
    state->setup.trace = trace;
    state->setup.bounds = rig_bounds_resolve(&state->trace_bounds, trace);
    g_autoptr(rig_contest) contest = rig_contest_run(&state->setup, error);
    if (!contest)
        return false;
    rig_add_bench_rows(state->document, contest);
    g_autoptr(GString) text = g_string_new(NULL);
    rig_describe_contest(contest, text);
    if (text->len && state->shown_any)
        g_string_prepend_c(text, '\n');
    state->shown_any |= text->len > 0;
    g_string_append(text, contest->listing ? contest->listing : "");
    state->matched_any |= text->len > 0;
    return (!text->len || !can_afford_saving(state) || save(state, false, error)) &&
           (state->quiet || rig_print(text->str, error));
}

static bool bench_entry(bench_state *state, const rig_suite_trace *trace, const rig_venue *venue,
                        GError **error) {
    state->setup.target = venue->target;
    state->setup.allocators = venue->allocators;
    state->trace_bounds = state->bounds;
    if (state->bounds.limit_bytes == RIG_UNKNOWN)
        state->trace_bounds.limit_bytes = trace->limit_bytes;
    /* The loader takes a trace's label, and a pattern's target, from the shared arguments. */
    rig_shared_arguments given = rig_arguments;
    rig_arguments.target = venue->target->text;
    rig_arguments.label = given.label ? given.label : (char *)trace->label;
    bool done =
        rig_visit_traces((const char *[]){trace->argument, NULL}, true, bench_trace, state, error);
    rig_arguments = given;
    return done;
}

/* A shard is cut from all pairs of trace and target, so it is the same on a machine with no GPU. */
static bool bench_all(bench_state *state, const rig_suite *suite, const rig_plan *plan,
                      GError **error) {
    size_t venues = plan->venues->len;
    rig_shard_part part;
    if (!rig_shard_select(suite->traces->len * venues, state->document, &part, error))
        return false;
    bool tried = false;
    for (size_t i = part.first; i < part.end; i++) {
        const rig_venue *venue = &g_array_index(plan->venues, rig_venue, i % venues);
        const rig_suite_trace *trace = &g_array_index(suite->traces, rig_suite_trace, i / venues);
        if (venue->absence && i < part.first + venues)
            rig_warn(venue->absence);
        if (!venue->absence && !bench_entry(state, trace, venue, error))
            return false;
        tried |= !venue->absence;
    }
    bool sharded = rig_json_at(state->document, "context.shard");
    return state->matched_any || !tried || sharded ||
           rig_bad_input(error, "--benchmark_filter matches nothing, or is not a valid regular "
                                "expression; --benchmark_list_tests shows the names");
}

static cJSON *new_document(const rig_suite *suite) {
    const rig_suite_target *first = &g_array_index(suite->targets, rig_suite_target, 0);
    cJSON *document = rig_document_new("bench", suite->targets->len == 1 ? first->text : NULL, 0);
    cJSON *context = rig_json_at(document, "context");
    cJSON_AddFalseToObject(context, "finished");
    if (suite->thresholds)
        cJSON_AddItemToObject(context, "thresholds", cJSON_Duplicate(suite->thresholds, true));
    return document;
}

static int bench(const char *const *operands, GError **error) {
    bench_state state = {.start_ns = rig_now_ns()};
    g_autoptr(rig_suite) suite = read_suite(operands, error);
    if (!suite || !rig_bounds_arguments(&state.bounds, error) ||
        !rig_runner_start(&state.runner, (const char *const *)suite->flags->pdata, error) ||
        !check_outputs(&state, suite, error))
        return RIG_EXIT_ERROR;
    g_autoptr(rig_plan) plan = rig_plan_new(suite, error);
    if (!plan)
        return RIG_EXIT_ERROR;
    g_autoptr(cJSON) document = new_document(suite);
    state.document = document;
    state.setup.thread_counts = plan->thread_counts;
    state.setup.runner = arguments.memory_only ? NULL : &state.runner;
    const char *format = state.runner.display_format;
    bool finished = bench_all(&state, suite, plan, error);
    if (!finished && state.shown_any)
        save(&state, false, NULL);
    return finished && save(&state, true, error) &&
                   (!format || rig_print(state.runner.gbench->report(format), error))
               ? RIG_EXIT_DONE
               : RIG_EXIT_ERROR;
}

const rig_command rig_bench_command = {
    .name = "bench",
    .operands = "[TRACE...]",
    .summary = "Time allocators with Google Benchmark: cold, warm, latency and scaling",
    .details =
        "Google Benchmark's flags pass through: --benchmark_repetitions=N (default 21),\n"
        "--benchmark_min_time=SECONDS (0.005), --benchmark_filter=REGEX, --benchmark_list_tests,\n"
        "--benchmark_out=FILE for its own JSON, and the rest.\n"
        "A model's speed is that of the code here, not of the original.\n\n"
        "  allocrig bench --suite quick --json quick.json\n"
        "  allocrig bench snapshot.pickle -a torch -a ./mine.so --json new.json\n"
        "  allocrig bench random-lifetimes -t cpu -a glibc -a mimalloc --threads 4\n",
    .max_operands = G_MAXUINT,
    .options = {rig_allocator_options, options, rig_shard_options, rig_bounds_options,
                rig_trace_options, rig_release_options, rig_json_options},
    .passes_through = RIG_RUNNER_FLAG_PREFIX,
    .run = bench,
};
