#include "bench/repetition.h"

#include "base/clock.h"
#include "base/statistics.h"
#include "bench/reference.h"
#include "replay/evaluate.h"

#include <sys/resource.h>

/* Passes are timed in rounds of at least this long, so that most rounds escape interruption. */
enum { ROUND_NS = 100000 };

typedef struct {
    int64_t wall_ns, processor_ns;
    long sleeps;
} clocks;

static clocks read_clocks(void) {
    struct rusage usage;
    struct timespec used;
    getrusage(RUSAGE_THREAD, &usage);
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (clocks){rig_now_ns(), used.tv_sec * INT64_C(1000000000) + used.tv_nsec, usage.ru_nvcsw};
}

/* Returns the share of the time between two readings that was ours. Time that the scheduler gave to
 * others is not, but time that the allocator chose to sleep is. */
static double own_share(clocks start, clocks end) {
    int64_t wall_ns = end.wall_ns - start.wall_ns;
    int64_t processor_ns = end.processor_ns - start.processor_ns;
    bool displaced = end.sleeps == start.sleeps && 0 < processor_ns && processor_ns < wall_ns;
    return displaced ? (double)processor_ns / (double)wall_ns : 1;
}

/* Times one or more passes, and takes them off `passes_left`. Returns nanoseconds per event. */
static double time_round(rig_replay *replay, const rig_trace *trace, uint64_t *passes_left) {
    int64_t timed_ns = 0;
    uint64_t events = 0;
    clocks start = read_clocks();
    while (true) {
        int64_t start_ns = rig_now_ns();
        rig_replay_race(replay, SIZE_MAX);
        int64_t end_ns = rig_now_ns();
        timed_ns += end_ns - start_ns;
        events += rig_timed_events(trace, rig_replay_position(replay));
        if (--*passes_left == 0 || end_ns - start.wall_ns >= ROUND_NS)
            break;
        rig_replay_rewind(replay);
    }
    return own_share(start, read_clocks()) * (double)MAX(timed_ns, 1) / (double)MAX(events, 1);
}

bool rig_time_passes(const rig_job *job, rig_repetition *repetition, GError **error) {
    g_autoptr(rig_replay) replay = rig_replay_open(job, error);
    if (!replay)
        return false;
    repetition->cold_ns = time_round(replay, job->trace, &(uint64_t){1});
    repetition->events = rig_timed_events(job->trace, rig_replay_position(replay));

    g_autoptr(GArray) rounds = g_array_new(false, false, sizeof(double));
    g_autoptr(GArray) references = g_array_new(false, false, sizeof(double));
    for (uint64_t passes_left = repetition->passes; passes_left > 0;) {
        rig_replay_rewind(replay);
        double round_ns = time_round(replay, job->trace, &passes_left);
        double reference_ns = rig_time_reference();
        g_array_append_val(rounds, round_ns);
        g_array_append_val(references, reference_ns);
    }
    repetition->warm_ns = rig_estimate_of(rounds).median;
    repetition->reference_ns = rig_estimate_of(references).median;
    rig_outcome unused;
    return rig_replay_outcome(replay, &unused, error);
}
