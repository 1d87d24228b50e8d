#include "bench/latency.h"

#include "base/clock.h"
#include "bench/histogram.h"

/* A short trace is played again until the 99.9th percentile rests on 20 calls, or time is up. */
enum { WANTED_CALLS = 20000, BUDGET_NS = 20000000, TIMER_READINGS = 1000 };

typedef struct {
    rig_histogram allocate, free, timer;
} histograms;

static uint64_t time_until(rig_replay *replay, size_t end, bool *going) {
    int64_t start_ns = rig_now_ns();
    *going = rig_replay_race(replay, end);
    return (uint64_t)(rig_now_ns() - start_ns);
}

static void time_each_call(rig_replay *replay, const rig_trace *trace, histograms *times) {
    bool going = true;
    for (size_t i = 0; going && i < trace->events.count; i++) {
        rig_event_kind kind = trace->events.items[i].kind;
        uint64_t took_ns = time_until(replay, i + 1, &going);
        if (going && kind <= RIG_EVENT_FREE_LATE)
            rig_histogram_add(kind == RIG_EVENT_ALLOC ? &times->allocate : &times->free, took_ns);
    }
}

static uint64_t net_ns(const rig_histogram *histogram, unsigned thousandths, uint64_t timer_ns) {
    uint64_t gross_ns = rig_histogram_quantile(histogram, thousandths);
    return gross_ns - MIN(gross_ns, timer_ns);
}

static rig_percentiles percentiles_of(const rig_histogram *histogram, uint64_t timer_ns) {
    return (rig_percentiles){histogram->count, net_ns(histogram, 500, timer_ns),
                             net_ns(histogram, 990, timer_ns), net_ns(histogram, 999, timer_ns),
                             net_ns(histogram, 1000, timer_ns)};
}

bool rig_time_calls(const rig_job *job, rig_latency *latency, GError **error) {
    g_autoptr(rig_replay) replay = rig_replay_open(job, error);
    if (!replay)
        return false;
    g_autofree histograms *times = g_new0(histograms, 1);
    bool going = true;
    for (int i = 0; i < TIMER_READINGS; i++)
        rig_histogram_add(&times->timer, time_until(replay, 0, &going));
    rig_replay_race(replay, SIZE_MAX);
    int64_t deadline_ns = rig_now_ns() + BUDGET_NS;
    do {
        rig_replay_rewind(replay);
        time_each_call(replay, job->trace, times);
    } while (times->allocate.count < WANTED_CALLS && rig_now_ns() < deadline_ns);

    uint64_t timer_ns = rig_histogram_quantile(&times->timer, 500);
    *latency = (rig_latency){percentiles_of(&times->allocate, timer_ns),
                             percentiles_of(&times->free, timer_ns), timer_ns};
    rig_outcome unused;
    return rig_replay_outcome(replay, &unused, error);
}
