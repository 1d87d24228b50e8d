#include "replay/evaluate.h"

#include "base/clock.h"
#include "base/progress.h"
#include "replay/crew.h"
#include "replay/release.h"
#include "replay/state.h"

#include <math.h>

enum { MAX_WARM_PASSES = 21, TIMING_BUDGET_NS = 4000000, TIMED_STRIDE = 1 << 13 };
/* A trace this long warms the allocator up within its first few percent. */
enum { SELF_WARMING_EVENTS = 500000 };

bool rig_require_history(const rig_trace *trace, GError **error) {
    return !trace->recording.state_only ||
           rig_bad_input(error,
                         "%s: the snapshot holds the allocator's state but no history to replay.\n"
                         "`allocrig info` shows that state. To record a history, run\n"
                         "    torch.cuda.memory._record_memory_history(max_entries=3_000_000)\n"
                         "before the work starts, and after it\n"
                         "    torch.cuda.memory._dump_snapshot(\"snapshot.pickle\")",
                         trace->label);
}

/* An empty start drops the fragmentation that a late recording inherited. Replaying the recorded
 * settings the same way shows how much of a saving is owed to that alone. */
static bool allow_for_empty_start(const rig_job *job, rig_evaluation *evaluation, GError **error) {
    const rig_trace *trace = job->trace;
    g_autoptr(rig_allocator_spec) recorded = rig_recorded_allocator(trace);
    if (!recorded)
        return true;
    g_autoptr(rig_target_spec) sim = rig_target_spec_parse(NULL, NULL);
    rig_job control = {trace, recorded, sim, job->bounds, .start_empty = true};
    control.release = rig_is_torch_model(&job->allocator->table) ? rig_job_release(job) : 0;
    rig_outcome outcome;
    if (!rig_replay_whole(&control, &outcome, error))
        return false;
    evaluation->empty_start_reserved_bytes = outcome.peak.reserved_bytes;
    return true;
}

/* Getting past a recorded failure shows nothing if the replay had no bounds, or if the recorded
 * settings, started the same way in the memory that they had, get past it too. Nor does
 * getting to the end of a recording that was cut short. */
static bool doubt_fit(const rig_job *job, rig_evaluation *evaluation, GError **error) {
    const rig_trace *trace = job->trace;
    bool unbounded =
        job->target->driver->simulated && rig_bounds_bytes(&job->bounds) == RIG_UNLIMITED;
    if (rig_history_may_lack_requests(&trace->recording) && !unbounded &&
        evaluation->fit == RIG_FITS)
        evaluation->fit = RIG_FIT_UNKNOWN;
    if (trace->summary.fatal_event == RIG_NO_EVENT || evaluation->fit != RIG_FITS)
        return true;
    if (unbounded) {
        evaluation->fit = RIG_FIT_UNKNOWN;
        return true;
    }
    g_autoptr(rig_allocator_spec) recorded = rig_recorded_allocator(trace);
    rig_bounds had = rig_bounds_resolve(&RIG_NOTHING_REQUESTED, trace);
    if (!recorded || (had.source == RIG_BOUNDS_AS_GIVEN && !trace->recording.starts_late))
        return true;
    g_autoptr(rig_target_spec) sim = rig_target_spec_parse(NULL, NULL);
    rig_job control = {trace, recorded, sim, had, .start_empty = !evaluation->outcome.restored};
    rig_outcome outcome;
    if (!rig_replay_whole(&control, &outcome, error))
        return false;
    /* Room for all that was reserved plus the request fits however the run began. */
    uint64_t ample_bytes = trace->recording.peak_reserved_bytes;
    bool ample = ample_bytes != RIG_UNKNOWN &&
                 rig_bounds_bytes(&job->bounds) / 2 >
                     ample_bytes + trace->events.items[trace->summary.fatal_event].bytes;
    if (outcome.oom_event == RIG_NO_EVENT && !ample)
        evaluation->fit = RIG_FIT_UNKNOWN;
    return true;
}

/* Under an option that the model does not know, only the live data is sure not to fit. */
static void doubt_model(const rig_job *job, rig_evaluation *evaluation) {
    g_autofree char *doubt = rig_job_doubt(job);
    uint64_t bytes = rig_bounds_bytes(&job->bounds);
    if (doubt && bytes != RIG_UNLIMITED && job->trace->summary.needed_bytes <= bytes)
        evaluation->fit = RIG_FIT_UNKNOWN;
}

bool rig_job_needs_isolation(const rig_job *job) {
    const rig_driver *driver = job->target->driver;
    return (job->allocator->foreign || !driver->simulated) &&
           !(driver->bound_to_process && driver->bound_to_process());
}

typedef struct {
    const rig_job *job;
    rig_job_work *work;
} errand;

static bool run_errand(void *context, void *result, GError **error) {
    const errand *task = context;
    return task->work(task->job, result, error);
}

bool rig_run_isolated(const rig_job *job, rig_job_work *work, void *result, size_t result_bytes,
                      rig_ending *ending, GError **error) {
    *ending = (rig_ending){RIG_FINISHED};
    if (!rig_job_needs_isolation(job))
        return work(job, result, error);
    rig_isolation isolation = {run_errand, &(errand){job, work}, result, result_bytes};
    return rig_isolate(&isolation, ending, error);
}

/* Only a native allocator's memory is measured on threads. A policy is told each request's thread,
 * and in the trace's own order its figures are exact. */
static bool measure(const rig_job *job, void *outcome, GError **error) {
    rig_job measured = *job;
    measured.measured = true;
    if (job->allocator->table.kind != RIG_KIND_NATIVE || !rig_job_is_threaded(job))
        return rig_replay_whole(&measured, outcome, error);
    g_autoptr(rig_replay) replay = rig_replay_open(&measured, error);
    return replay && rig_crew_measure(replay, outcome, error);
}

static rig_outcome unknown_outcome(void) {
    const rig_usage usage = {RIG_UNKNOWN, RIG_UNKNOWN, RIG_UNKNOWN, RIG_UNKNOWN};
    rig_outcome outcome = rig_blank_outcome();
    outcome.now = outcome.peak = usage;
    outcome.figures.retries = outcome.driver.calls = outcome.driver.page_moves = RIG_UNKNOWN;
    outcome.driver.peak_outside_bytes = RIG_UNKNOWN;
    outcome.driver.estimated_seconds = NAN;
    return outcome;
}

bool rig_evaluate_memory(const rig_job *job, rig_evaluation *evaluation, GError **error) {
    *evaluation = (rig_evaluation){.fit = RIG_FIT_UNKNOWN,
                                   .empty_start_reserved_bytes = RIG_UNKNOWN,
                                   .events_per_second = NAN};
    if (!rig_require_history(job->trace, error) ||
        !rig_run_isolated(job, measure, &evaluation->outcome, sizeof evaluation->outcome,
                          &evaluation->ending, error))
        return false;
    if (evaluation->ending.kind != RIG_FINISHED) {
        evaluation->outcome = unknown_outcome();
        return true;
    }
    evaluation->fit = evaluation->outcome.oom_event == RIG_NO_EVENT ? RIG_FITS : RIG_DOES_NOT_FIT;
    doubt_model(job, evaluation);
    bool lost_start = job->trace->recording.starts_late && !evaluation->outcome.restored;
    return (!lost_start || allow_for_empty_start(job, evaluation, error)) &&
           doubt_fit(job, evaluation, error);
}

uint64_t rig_timed_events(const rig_trace *trace, size_t end) {
    const uint64_t *counts = trace->summary.counts;
    if (end >= trace->events.count)
        return counts[RIG_EVENT_ALLOC] + counts[RIG_EVENT_FREE] + counts[RIG_EVENT_FREE_LATE];
    uint64_t count = 0;
    for (size_t i = 0; i < end; i++)
        count += trace->events.items[i].kind <= RIG_EVENT_FREE_LATE;
    return count;
}

/* Returns the events per second of one pass, as far as it gets. `crew` may be NULL. */
static double time_pass(rig_replay *replay, rig_crew *crew, const rig_trace *trace) {
    int64_t start_ns = rig_now_ns();
    if (crew)
        rig_crew_race(crew);
    for (size_t end = TIMED_STRIDE;
         !crew && rig_replay_race(replay, end) && end < trace->events.count; end += TIMED_STRIDE)
        rig_inner_progress("timing", end, trace->events.count);
    int64_t took_ns = rig_now_ns() - start_ns;
    size_t reached = crew ? rig_crew_position(crew) : rig_replay_position(replay);
    return 1e9 * (double)rig_timed_events(trace, reached) / (double)MAX(took_ns, 1);
}

static int by_rate(const void *a, const void *b) {
    return rig_compare(*(const double *)a, *(const double *)b);
}

static bool time_passes(const rig_job *job, void *result, GError **error) {
    double *events_per_second = result;
    rig_job bare = {job->trace, job->allocator, job->target, job->bounds, .start_empty = true};
    g_autoptr(rig_replay) replay = rig_replay_open(&bare, error);
    if (!replay)
        return false;
    g_autoptr(rig_crew) crew = NULL;
    if (rig_job_is_threaded(job) && !(crew = rig_crew_new(replay, error)))
        return false;
    *events_per_second = time_pass(replay, crew, job->trace);

    if (job->trace->events.count < SELF_WARMING_EVENTS) {
        double rates[MAX_WARM_PASSES];
        size_t passes = 0;
        int64_t deadline_ns = rig_now_ns() + TIMING_BUDGET_NS;
        do {
            if (crew)
                rig_crew_rewind(crew);
            else
                rig_replay_rewind(replay);
            rates[passes++] = time_pass(replay, crew, job->trace);
        } while (passes < MAX_WARM_PASSES && rig_now_ns() < deadline_ns);
        qsort(rates, passes, sizeof *rates, by_rate);
        *events_per_second = rates[passes / 2];
    }
    rig_outcome unused;
    return rig_replay_outcome(replay, &unused, error);
}

static bool evaluate_speed(const rig_job *job, double *events_per_second, rig_ending *ending,
                           GError **error) {
    bool succeeded = rig_run_isolated(job, time_passes, events_per_second,
                                      sizeof *events_per_second, ending, error);
    if (ending->kind != RIG_FINISHED)
        *events_per_second = NAN;
    return succeeded;
}

bool rig_evaluate(const rig_job *job, rig_evaluation *evaluation, GError **error) {
    return rig_evaluate_memory(job, evaluation, error) &&
           (evaluation->ending.kind != RIG_FINISHED ||
            evaluate_speed(job, &evaluation->events_per_second, &evaluation->ending, error));
}
