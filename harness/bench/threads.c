#include "base/array.h"
#include "base/clock.h"
#include "base/watchdog.h"
#include "bench/repetition.h"

#include <pthread.h>

typedef struct {
    const rig_trace *trace;
    const rig_allocator_table *table;
    rig_allocator *allocator;
    uint64_t passes;
    RIG_ARRAY(rig_event) closing_frees; /* Of the blocks that the trace leaves live. */
    GMutex gate;                        /* Held until all threads exist, or one could not. */
    bool complete;
    pthread_barrier_t warmed_up;
} team;

typedef struct {
    team *team;
    GThread *thread;
    rig_block *blocks;
    rig_origin *origins;
    bool served;
    int64_t start_ns, end_ns;
} member;

static bool frees(const rig_event *event) {
    return event->kind == RIG_EVENT_FREE || event->kind == RIG_EVENT_COMPLETE;
}

static bool play(const member *self, const rig_event *events, size_t count) {
    const rig_allocator_table *table = self->team->table;
    rig_allocator *allocator = self->team->allocator;
    for (size_t i = 0; i < count; i++) {
        const rig_event *event = &events[i];
        rig_watchdog_tick();
        if (frees(event))
            table->free(allocator, &self->blocks[event->slot], &self->origins[event->origin]);
        else if (event->kind == RIG_EVENT_ALLOC &&
                 table->allocate(allocator, event->bytes, &self->origins[event->origin],
                                 &self->blocks[event->slot]) != RIG_OK)
            return false;
    }
    return true;
}

static bool play_passes(const member *self, uint64_t passes) {
    const team *all = self->team;
    bool served = true;
    for (uint64_t pass = 0; served && pass < passes; pass++)
        served = play(self, all->trace->events.items, all->trace->events.count) &&
                 play(self, all->closing_frees.items, all->closing_frees.count);
    return served;
}

static void *work(void *context) {
    member *self = context;
    g_mutex_lock(&self->team->gate);
    g_mutex_unlock(&self->team->gate);
    if (!self->team->complete)
        return NULL;
    bool warm = play_passes(self, 1);
    pthread_barrier_wait(&self->team->warmed_up);
    self->start_ns = rig_now_ns();
    self->served = warm && play_passes(self, self->team->passes);
    self->end_ns = rig_now_ns();
    return NULL;
}

static bool list_closing_frees(team *all) {
    const rig_trace *trace = all->trace;
    g_autofree const rig_event **holders = g_try_new0(const rig_event *, trace->summary.slots + 1);
    for (size_t i = 0; holders && i < trace->events.count; i++) {
        const rig_event *event = &trace->events.items[i];
        if (event->kind == RIG_EVENT_ALLOC || frees(event))
            holders[event->slot] = frees(event) ? NULL : event;
    }
    for (uint32_t slot = 0; holders && slot < trace->summary.slots; slot++) {
        if (!holders[slot])
            continue;
        rig_event closing = *holders[slot];
        closing.kind = RIG_EVENT_FREE;
        if (!rig_array_push(&all->closing_frees, closing))
            return false;
    }
    return holders != NULL;
}

static bool start_member(team *all, member *self, uint32_t number, GError **error) {
    /* Spare items at the end keep two threads' tables out of one cache line. */
    enum { SPARE = 8 };
    const rig_trace *trace = all->trace;
    self->team = all;
    self->blocks = g_try_new0(rig_block, (size_t)trace->summary.slots + SPARE);
    self->origins = g_try_new0(rig_origin, trace->origins.count + SPARE);
    if (!self->blocks || !self->origins)
        return rig_no_memory(error);
    for (size_t i = 0; i < trace->origins.count; i++) {
        self->origins[i] = trace->origins.items[i];
        self->origins[i].thread = number;
    }
    self->thread = g_thread_try_new("bench", work, self, NULL);
    return self->thread || rig_bad_environment(error, "cannot start thread %u", number + 1);
}

static bool run_team(team *all, rig_repetition *repetition, GError **error) {
    g_autofree member *members = g_new0(member, repetition->threads);
    g_mutex_lock(&all->gate);
    all->complete = true;
    for (uint32_t i = 0; all->complete && i < repetition->threads; i++)
        all->complete = start_member(all, &members[i], i, error);
    g_mutex_unlock(&all->gate);

    int64_t start_ns = INT64_MAX;
    int64_t end_ns = 0;
    bool served = true;
    for (member *one = members; one < members + repetition->threads; one++) {
        g_clear_pointer(&one->thread, g_thread_join);
        start_ns = MIN(start_ns, one->start_ns);
        end_ns = MAX(end_ns, one->end_ns);
        served &= one->served;
        g_free(one->blocks);
        g_free(one->origins);
    }
    uint64_t events = 2 * all->trace->summary.counts[RIG_EVENT_ALLOC] * repetition->threads;
    repetition->events = served ? events : 0;
    repetition->warm_ns = (double)MAX(end_ns - start_ns, 1) / (double)events / (double)all->passes;
    return all->complete;
}

bool rig_time_threads(const rig_job *job, rig_repetition *repetition, GError **error) {
    g_autoptr(rig_replay) replay = rig_replay_open(job, error);
    if (!replay)
        return false;
    team all = {job->trace, &job->allocator->table, rig_replay_allocator(replay),
                repetition->passes};
    g_mutex_init(&all.gate);
    pthread_barrier_init(&all.warmed_up, NULL, repetition->threads);
    RIG_WATCH_IF(job->allocator->foreign);
    bool timed = (list_closing_frees(&all) || rig_no_memory(error)) &&
                 run_team(&all, repetition, error) &&
                 rig_device_check(rig_replay_device(replay), error);
    pthread_barrier_destroy(&all.warmed_up);
    g_mutex_clear(&all.gate);
    rig_array_clear(&all.closing_frees);
    return timed;
}
