#include "bench/contest.h"

#include "base/progress.h"
#include "base/statistics.h"
#include "bench/repetition.h"

/* What the cases of one call of Google Benchmark share. */
typedef struct {
    GError *error;
    uint64_t calls, expected_calls;
} heat;

typedef struct {
    heat *heat;
    rig_entrant *entrant;
    rig_series *series;
} lane;

static void clear_series(void *pointer) {
    rig_series *series = pointer;
    g_array_unref(series->cold_ns);
    g_array_unref(series->warm_ns);
    g_array_unref(series->reference_ns);
}

static void add_series(rig_entrant *entrant, unsigned threads) {
    rig_series series = {threads, 0, g_array_new(false, false, sizeof(double)),
                         g_array_new(false, false, sizeof(double)),
                         g_array_new(false, false, sizeof(double))};
    g_array_append_val(entrant->series, series);
}

static rig_entrant new_entrant(rig_job job, const GArray *thread_counts) {
    rig_entrant entrant = {job, .series = g_array_new(false, false, sizeof(rig_series))};
    g_array_set_clear_func(entrant.series, clear_series);
    add_series(&entrant, 0);
    bool scales = thread_counts && job.allocator->table.flags & RIG_THREAD_SAFE;
    for (unsigned i = 0; scales && i < thread_counts->len; i++)
        add_series(&entrant, g_array_index(thread_counts, unsigned, i));
    return entrant;
}

static bool evaluate(rig_entrant *entrant, GError **error) {
    if (!entrant->evaluated)
        entrant->evaluated = rig_evaluate_memory(&entrant->job, &entrant->evaluation, error);
    return entrant->evaluated;
}

static bool has_crashed(const rig_entrant *entrant) {
    return entrant->evaluation.ending.kind != RIG_FINISHED;
}

static bool time_repetition(const rig_job *job, void *result, GError **error) {
    rig_repetition *repetition = result;
    return repetition->threads ? rig_time_threads(job, repetition, error)
                               : rig_time_passes(job, repetition, error);
}

static bool time_calls(const rig_job *job, void *latency, GError **error) {
    return rig_time_calls(job, latency, error);
}

/* False on an error, and after any crash, which goes into the entrant's evaluation. */
static bool run_trial(rig_entrant *entrant, rig_job_work *work, void *result, size_t result_bytes,
                      GError **error) {
    rig_job job = entrant->job;
    job.start_empty = true;
    return !has_crashed(entrant) &&
           rig_run_isolated(&job, work, result, result_bytes, &entrant->evaluation.ending, error) &&
           !has_crashed(entrant);
}

static rig_gbench_reading reading_of(const rig_repetition *repetition, const rig_outcome *outcome) {
    double events = (double)repetition->events;
    return (rig_gbench_reading){
        repetition->warm_ns * events / 1e9,
        {{"items_per_second", 1e9 / repetition->warm_ns},
         {"cold_pass_ns", repetition->cold_ns * events},
         {"peak_requested_bytes", (double)outcome->peak.requested_bytes},
         {"peak_reserved_bytes", (double)outcome->peak.reserved_bytes}},
    };
}

static bool repeat(void *context, uint64_t passes, rig_gbench_reading *reading) {
    const lane *self = context;
    rig_series *series = self->series;
    rig_repetition result = {passes, series->threads};
    rig_progress("timing", self->heat->calls++, self->heat->expected_calls);
    if (self->heat->error || !evaluate(self->entrant, &self->heat->error) ||
        !run_trial(self->entrant, time_repetition, &result, sizeof result, &self->heat->error) ||
        result.events == 0)
        return false;
    series->events = result.events;
    g_array_append_val(series->cold_ns, result.cold_ns);
    g_array_append_val(series->warm_ns, result.warm_ns);
    g_array_append_val(series->reference_ns, result.reference_ns);
    *reading = reading_of(&result, &self->entrant->evaluation.outcome);
    return true;
}

static void keep_latest(rig_series *series, size_t count) {
    unsigned earlier = series->warm_ns->len - (unsigned)count;
    g_array_remove_range(series->cold_ns, 0, earlier);
    g_array_remove_range(series->warm_ns, 0, earlier);
    g_array_remove_range(series->reference_ns, 0, earlier);
}

/* Named for the contest's target, so that no two contests share the name. */
static char *harness_name(const rig_contest *contest) {
    rig_job named = contest->entrants[0].job;
    named.allocator = &(rig_allocator_spec){.text = "harness"};
    return rig_bench_name(&named, 0);
}

static bool race(rig_contest *contest, const rig_runner *runner, GError **error) {
    size_t count = 0;
    for (size_t i = 0; i <= contest->count; i++)
        count += contest->entrants[i].series->len;
    heat shared = {.expected_calls = count * runner->repetitions};
    g_autofree lane *lanes = g_new(lane, count);
    g_autofree rig_gbench_case *cases = g_new(rig_gbench_case, count);
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    for (size_t i = 0, next = 0; i <= contest->count; i++) {
        rig_entrant *entrant = &contest->entrants[i];
        for (size_t j = 0; j < entrant->series->len; j++, next++) {
            lanes[next] = (lane){&shared, entrant, rig_entrant_series(entrant, j)};
            g_ptr_array_add(names, i < contest->count
                                       ? rig_bench_name(&entrant->job, lanes[next].series->threads)
                                       : harness_name(contest));
            cases[next] = (rig_gbench_case){names->pdata[next], repeat, &lanes[next]};
        }
    }
    contest->listing = g_strdup(runner->gbench->run(cases, count));
    for (size_t i = 0; i < count; i++)
        keep_latest(lanes[i].series, cases[i].repetitions);
    if (shared.error)
        g_propagate_error(error, shared.error);
    return !shared.error;
}

static bool finish(rig_entrant *entrant, GError **error) {
    const rig_series *series = rig_entrant_series(entrant, 0);
    if (series->warm_ns->len == 0)
        return true;
    entrant->evaluation.events_per_second = 1e9 / rig_estimate_of(series->warm_ns).median;
    return run_trial(entrant, time_calls, &entrant->latency, sizeof entrant->latency, error) ||
           has_crashed(entrant);
}

rig_contest *rig_contest_run(const rig_contest_setup *setup, GError **error) {
    g_autoptr(rig_contest) contest = g_new0(rig_contest, 1);
    contest->count = setup->allocators->len;
    contest->with_threads = setup->runner && setup->thread_counts->len > 0;
    contest->entrants = g_new(rig_entrant, contest->count + 1);
    for (size_t i = 0; i < contest->count; i++) {
        rig_job job = {setup->trace, setup->allocators->pdata[i], setup->target, setup->bounds};
        contest->entrants[i] =
            new_entrant(job, contest->with_threads ? setup->thread_counts : NULL);
    }
    contest->null_allocator = rig_allocator_spec_parse("null", NULL);
    contest->null_target = rig_target_spec_parse(NULL, NULL);
    rig_job idle = {setup->trace, contest->null_allocator, contest->null_target, RIG_UNBOUNDED};
    contest->entrants[contest->count] = new_entrant(idle, NULL);

    if (setup->runner && !race(contest, setup->runner, error))
        return NULL;
    for (size_t i = 0; i < contest->count; i++) {
        if (!(setup->runner ? finish : evaluate)(&contest->entrants[i], error))
            return NULL;
    }
    return g_steal_pointer(&contest);
}

void rig_contest_free(rig_contest *contest) {
    for (size_t i = 0; i <= contest->count; i++)
        g_array_unref(contest->entrants[i].series);
    g_free(contest->entrants);
    g_free(contest->listing);
    rig_allocator_spec_free(contest->null_allocator);
    rig_target_spec_free(contest->null_target);
    g_free(contest);
}

double rig_contest_harness_ns(const rig_contest *contest) {
    return rig_estimate_of(rig_entrant_series(&contest->entrants[contest->count], 0)->warm_ns)
        .median;
}

char *rig_bench_name(const rig_job *job, unsigned threads) {
    GString *name = g_string_new(job->trace->label);
    if (job->trace->device != 0)
        g_string_append_printf(name, "@%d", job->trace->device);
    g_string_append_printf(name, "/%s/%s", job->allocator->text, job->target->text);
    if (job->target->driver->simulated && job->target->driver != rig_drivers[0])
        g_string_append(name, "-simulated");
    if (threads)
        g_string_append_printf(name, "/threads:%u", threads);
    return g_string_free(name, false);
}
