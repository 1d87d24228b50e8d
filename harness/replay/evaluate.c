#include "replay/evaluate.h"

#include "base/clock.h"
#include "base/progress.h"

#include <math.h>

enum { MAX_WARM_PASSES = 21, TIMING_BUDGET_NS = 4000000, TIMED_STRIDE = 1 << 22 };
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
    rig_outcome outcome;
    if (!rig_replay_whole(&control, &outcome, error))
        return false;
    evaluation->empty_start_reserved_bytes = outcome.peak.reserved_bytes;
    if (trace->summary.fatal_event == RIG_NO_EVENT || evaluation->fit != RIG_FITS)
        return true;

    control.bounds = rig_bounds_resolve(&RIG_NOTHING_REQUESTED, trace);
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

bool rig_evaluate_memory(const rig_job *job, rig_evaluation *evaluation, GError **error) {
    rig_job measured = *job;
    measured.measured = true;
    *evaluation =
        (rig_evaluation){.empty_start_reserved_bytes = RIG_UNKNOWN, .events_per_second = NAN};
    if (!rig_require_history(job->trace, error) ||
        !rig_replay_whole(&measured, &evaluation->outcome, error))
        return false;
    evaluation->fit = evaluation->outcome.oom_event == RIG_NO_EVENT ? RIG_FITS : RIG_DOES_NOT_FIT;
    return evaluation->outcome.restored || !job->trace->recording.starts_late ||
           allow_for_empty_start(job, evaluation, error);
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

/* Returns the events per second of one pass, as far as it gets. */
static double time_pass(rig_replay *replay, const rig_trace *trace) {
    int64_t start_ns = rig_now_ns();
    for (size_t end = TIMED_STRIDE; rig_replay_race(replay, end) && end < trace->events.count;
         end += TIMED_STRIDE)
        rig_progress("timing", end, trace->events.count);
    int64_t took_ns = rig_now_ns() - start_ns;
    return 1e9 * (double)rig_timed_events(trace, rig_replay_position(replay)) /
           (double)MAX(took_ns, 1);
}

static int by_rate(const void *a, const void *b) {
    return rig_compare(*(const double *)a, *(const double *)b);
}

bool rig_evaluate_speed(const rig_job *job, double *events_per_second, GError **error) {
    rig_job bare = {job->trace, job->allocator, job->target, job->bounds, .start_empty = true};
    g_autoptr(rig_replay) replay = rig_replay_open(&bare, error);
    if (!replay)
        return false;
    *events_per_second = time_pass(replay, job->trace);

    if (job->trace->events.count < SELF_WARMING_EVENTS) {
        double rates[MAX_WARM_PASSES];
        size_t passes = 0;
        int64_t deadline_ns = rig_now_ns() + TIMING_BUDGET_NS;
        do {
            rig_replay_rewind(replay);
            rates[passes++] = time_pass(replay, job->trace);
        } while (passes < MAX_WARM_PASSES && rig_now_ns() < deadline_ns);
        qsort(rates, passes, sizeof *rates, by_rate);
        *events_per_second = rates[passes / 2];
    }
    rig_outcome unused;
    return rig_replay_outcome(replay, &unused, error);
}
