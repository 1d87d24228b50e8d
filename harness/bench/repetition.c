#include "bench/repetition.h"

#include "base/clock.h"
#include "bench/reference.h"
#include "replay/crew.h"
#include "replay/evaluate.h"

#include <math.h>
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

/* Time that the scheduler gave to others is left out, but not time that the allocator slept. */
static int64_t own_ns(int64_t timed_ns, clocks start, clocks end) {
    int64_t processor_ns = end.processor_ns - start.processor_ns;
    return end.sleeps == start.sleeps && processor_ns > 0 ? MIN(timed_ns, processor_ns) : timed_ns;
}

/* A replay, played on this thread or by the trace's own threads. */
typedef struct {
    const rig_trace *trace;
    rig_replay *replay;
    rig_crew *crew; /* May be NULL. */
} player;

static void race(const player *self) {
    if (self->crew)
        rig_crew_race(self->crew);
    else
        rig_replay_race(self->replay, SIZE_MAX);
}

static uint64_t events_played(const player *self) {
    return rig_timed_events(self->trace, self->crew ? rig_crew_position(self->crew)
                                                    : rig_replay_position(self->replay));
}

static void go_back(const player *self) {
    if (self->crew)
        rig_crew_rewind(self->crew);
    else
        rig_replay_rewind(self->replay);
}

/* Times one or more passes, and takes them off `passes_left`. Returns nanoseconds per event. */
static double time_round(const player *self, uint64_t *passes_left) {
    int64_t timed_ns = 0;
    uint64_t events = 0;
    clocks start = read_clocks();
    while (true) {
        int64_t start_ns = rig_now_ns();
        race(self);
        int64_t end_ns = rig_now_ns();
        timed_ns += end_ns - start_ns;
        events += events_played(self);
        if (--*passes_left == 0 || end_ns - start.wall_ns >= ROUND_NS)
            break;
        go_back(self);
    }
    /* This thread's clocks say nothing of a crew's. */
    if (!self->crew)
        timed_ns = own_ns(timed_ns, start, read_clocks());
    return (double)MAX(timed_ns, 1) / (double)MAX(events, 1);
}

bool rig_time_passes(const rig_job *job, rig_repetition *repetition, GError **error) {
    g_autoptr(rig_replay) replay = rig_replay_open(job, error);
    if (!replay)
        return false;
    g_autoptr(rig_crew) crew = NULL;
    if (rig_job_is_threaded(job) && !(crew = rig_crew_new(replay, error)))
        return false;
    player self = {job->trace, replay, crew};
    repetition->cold_ns = time_round(&self, &(uint64_t){1});
    repetition->events = events_played(&self);

    /* Noise only ever adds time, so the fastest round is the one nearest the truth. */
    repetition->warm_ns = INFINITY;
    double before_ns = rig_time_reference();
    for (uint64_t passes_left = repetition->passes; passes_left > 0;) {
        go_back(&self);
        double round_ns = time_round(&self, &passes_left);
        double after_ns = rig_time_reference();
        if (round_ns < repetition->warm_ns) {
            repetition->warm_ns = round_ns;
            repetition->reference_ns = (before_ns + after_ns) / 2;
        }
        before_ns = after_ns;
    }
    rig_outcome unused;
    return rig_replay_outcome(replay, &unused, error);
}
