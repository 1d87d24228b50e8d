/* It uses pthreads and C11 atomics rather than GLib's, which ThreadSanitizer cannot see. */
#include "replay/crew.h"

#include "base/progress.h"
#include "replay/lanes.h"
#include "replay/state.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>

/* Rounds keep a producer from running ever further ahead of its consumer. */
#define RACED_ROUND_BYTES (256 * RIG_MIB)

typedef struct {
    rig_block block;
    uint32_t origin;
    atomic_size_t ticket; /* 1 + the place in its lane of the live block's ALLOC, or 0. */
} cell;

typedef struct {
    rig_crew *crew;
    const rig_event *events;
    uint64_t *granted_bytes; /* By event of the lane. Only when measuring. */
    size_t played, end, booked;
    rig_status refusal; /* Of the event at `played`. */
    pthread_t thread;
    sem_t start;
} worker;

struct rig_crew {
    rig_replay *replay;
    rig_lanes lanes;
    cell *cells;
    worker *workers;
    uint32_t started;
    size_t next_round, position;
    bool locks, leaving;
    pthread_mutex_t lock;
    atomic_bool stopping;
    atomic_uint working;
    sem_t done;
};

bool rig_job_is_threaded(const rig_job *job) {
    const rig_summary *summary = &job->trace->summary;
    return summary->threads > 1 && job->allocator->table.flags & RIG_THREAD_SAFE &&
           !job->target->driver->simulated && !summary->counts[RIG_EVENT_FAILED] &&
           !summary->counts[RIG_EVENT_OUTSIDE];
}

static void await(sem_t *semaphore) {
    while (sem_wait(semaphore) != 0)
        continue;
}

/* Returns false if the allocation will never come. */
static bool await_block(rig_crew *crew, cell *place, uint64_t ticket) {
    while (atomic_load_explicit(&place->ticket, memory_order_acquire) != ticket) {
        if (atomic_load(&crew->stopping))
            return false;
        sched_yield();
    }
    return true;
}

static inline rig_status call_allocator(const rig_replay *replay, const rig_event *event,
                                        rig_block *block) {
    const rig_allocator_table *table = replay->table;
    const rig_origin *origin = &replay->job.trace->origins.items[event->origin];
    if (event->kind == RIG_EVENT_ALLOC)
        return table->allocate(replay->allocator, event->bytes, origin, block);
    if (event->kind == RIG_EVENT_FREE)
        table->free(replay->allocator, block, origin);
    else
        rig_replay_tidy(replay, event);
    return RIG_OK;
}

/* In pieces, or a huge block could take as long as a hang. */
static void touch(const rig_replay *replay, uint64_t address, uint64_t bytes) {
    for (uint64_t done = 0; done < bytes; done += RIG_GIB) {
        rig_device_touch(replay->device, address + done, MIN(bytes - done, RIG_GIB));
        rig_watchdog_tick();
    }
}

static void play_turn(worker *self) {
    rig_crew *crew = self->crew;
    size_t i = self->played;
    for (size_t end = self->end; i < end; i++) {
        const rig_event *event = &self->events[i];
        cell *place = &crew->cells[event->slot];
        if (event->kind == RIG_EVENT_FREE && !await_block(crew, place, event->bytes))
            break;
        if (crew->locks)
            pthread_mutex_lock(&crew->lock);
        rig_status status = call_allocator(crew->replay, event, &place->block);
        if (crew->locks)
            pthread_mutex_unlock(&crew->lock);
        rig_watchdog_tick();
        if (G_UNLIKELY(status != RIG_OK)) {
            self->refusal = status;
            atomic_store(&crew->stopping, true);
            break;
        }
        if (!rig_event_has_slot(event->kind))
            continue;
        bool live = event->kind == RIG_EVENT_ALLOC;
        if (self->granted_bytes) {
            self->granted_bytes[i] = place->block.bytes;
            touch(crew->replay, place->block.address,
                  live ? MIN(event->bytes, place->block.bytes) : 0);
        }
        place->origin = event->origin;
        atomic_store_explicit(&place->ticket, live ? i + 1 : 0, memory_order_release);
    }
    self->played = i;
}

static void *work(void *context) {
    worker *self = context;
    rig_crew *crew = self->crew;
    sem_post(&crew->done);
    for (await(&self->start); !crew->leaving; await(&self->start)) {
        play_turn(self);
        if (atomic_fetch_sub(&crew->working, 1) == 1)
            sem_post(&crew->done);
    }
    return NULL;
}

/* The memory is written now, so that it is not taken for the allocator's later. */
static void *resident_zeroes(size_t count, size_t item_bytes) {
    void *items = g_try_malloc_n(count + 1, item_bytes);
    if (items)
        explicit_bzero(items, (count + 1) * item_bytes);
    return items;
}

static bool start_worker(rig_crew *crew, bool measuring, GError **error) {
    const rig_lane *lane = &crew->lanes.lanes[crew->started];
    worker *self = &crew->workers[crew->started];
    *self = (worker){crew, lane->items};
    if (measuring && !(self->granted_bytes = resident_zeroes(lane->count, sizeof(uint64_t))))
        return rig_no_memory(error);
    sem_init(&self->start, 0, 0);
    int problem = pthread_create(&self->thread, NULL, work, self);
    if (problem) {
        g_free(self->granted_bytes);
        return rig_bad_environment(error, "cannot start a thread: %s", g_strerror(problem));
    }
    await(&crew->done);
    crew->started++;
    return true;
}

static rig_crew *assemble(rig_replay *replay, bool measuring, GError **error) {
    const rig_trace *trace = replay->job.trace;
    uint32_t count = MIN(trace->summary.threads, RIG_MAX_CREW);
    g_autoptr(rig_crew) crew = g_new0(rig_crew, 1);
    crew->replay = replay;
    crew->workers = g_new0(worker, count);
    crew->locks = !(replay->table->flags & RIG_THREAD_SAFE);
    pthread_mutex_init(&crew->lock, NULL);
    sem_init(&crew->done, 0, 0);
    uint64_t round_bytes = measuring ? rig_gauge_step_bytes(replay) : RACED_ROUND_BYTES;
    if (rig_lanes_deal(&crew->lanes, trace, count, round_bytes))
        crew->cells = resident_zeroes(crew->lanes.cell_count, sizeof(cell));
    bool ready = crew->cells || rig_no_memory(error);
    while (ready && crew->started < count)
        ready = start_worker(crew, measuring, error);
    return ready ? g_steal_pointer(&crew) : NULL;
}

rig_crew *rig_crew_new(rig_replay *replay, GError **error) {
    return assemble(replay, false, error);
}

void rig_crew_rewind(rig_crew *crew) {
    rig_replay *replay = crew->replay;
    RIG_WATCH_IF(replay->foreign);
    for (uint32_t i = 0; crew->cells && i < crew->lanes.cell_count; i++) {
        cell *place = &crew->cells[i];
        rig_watchdog_tick();
        if (atomic_exchange(&place->ticket, 0))
            replay->table->free(replay->allocator, &place->block,
                                &replay->job.trace->origins.items[place->origin]);
    }
    for (uint32_t i = 0; i < crew->started; i++) {
        crew->workers[i].played = crew->workers[i].booked = 0;
        crew->workers[i].refusal = RIG_OK;
    }
    crew->next_round = crew->position = 0;
    atomic_store(&crew->stopping, false);
    rig_replay_rewind(replay);
}

void rig_crew_free(rig_crew *crew) {
    RIG_WATCH_IF(crew->replay->foreign);
    rig_crew_rewind(crew);
    crew->leaving = true;
    for (uint32_t i = 0; i < crew->started; i++) {
        sem_post(&crew->workers[i].start);
        pthread_join(crew->workers[i].thread, NULL);
        g_free(crew->workers[i].granted_bytes);
    }
    rig_lanes_clear(&crew->lanes);
    g_free(crew->workers);
    g_free(crew->cells);
    g_free(crew);
}

/* Returns the number of the event after the round. */
static size_t play_round(rig_crew *crew) {
    const rig_round *round = &crew->lanes.rounds.items[crew->next_round];
    uint32_t first_turn = crew->next_round++ ? round[-1].end_turn : 0;
    atomic_store(&crew->working, round->end_turn - first_turn);
    for (uint32_t i = first_turn; i < round->end_turn; i++) {
        const rig_turn *turn = &crew->lanes.turns.items[i];
        crew->workers[turn->lane].end = turn->end;
        sem_post(&crew->workers[turn->lane].start);
    }
    if (first_turn < round->end_turn)
        await(&crew->done);
    return round->end_event;
}

static bool enter_in_books(rig_replay *replay, const rig_event *event, uint64_t granted_bytes) {
    if (event->kind == RIG_EVENT_ALLOC && replay->foreign &&
        rig_check_grant(replay, event->bytes, granted_bytes) != RIG_OK)
        return false;
    if (event->kind == RIG_EVENT_ALLOC)
        rig_replay_count_block(replay, event->bytes, granted_bytes, true);
    else if (rig_event_has_slot(event->kind))
        rig_replay_uncount_block(replay, event->bytes, granted_bytes,
                                 event->kind == RIG_EVENT_FREE);
    return true;
}

/* The replay's own table of blocks is unused, so it must stay at its first event. */
static bool stop(rig_crew *crew, rig_status status) {
    rig_replay *replay = crew->replay;
    rig_replay_stop_at(replay, &replay->job.trace->events.items[crew->position], status);
    replay->position = 0;
    return false;
}

/* Follows the workers through the trace's own order, up to `end` or the first refusal. */
static bool follow(rig_crew *crew, size_t end) {
    rig_replay *replay = crew->replay;
    const rig_trace *trace = replay->job.trace;
    for (; crew->position < end; crew->position++) {
        const rig_event *event = &trace->events.items[crew->position];
        if (event->kind == RIG_EVENT_FREE_LATE)
            replay->outcome.now.live_bytes -= event->bytes;
        if (!rig_lanes_take(event->kind))
            continue;
        worker *player = &crew->workers[rig_lane_of(&crew->lanes, trace, event)];
        if (player->booked == player->played && player->refusal != RIG_OK)
            return stop(crew, player->refusal);
        /* A worker that gave up waiting has left events out, but the refusal is still to come. */
        if (player->booked < player->played && player->granted_bytes &&
            !enter_in_books(replay, event, player->granted_bytes[player->booked]))
            return stop(crew, RIG_INVALID);
        player->booked++;
    }
    return true;
}

bool rig_crew_race(rig_crew *crew) {
    RIG_WATCH_IF(crew->replay->foreign);
    size_t end = crew->position;
    while (crew->next_round < crew->lanes.rounds.count && !atomic_load(&crew->stopping))
        end = play_round(crew);
    if (atomic_load(&crew->stopping))
        return crew->replay->failure == RIG_OK && follow(crew, end);
    crew->position = end;
    return true;
}

size_t rig_crew_position(const rig_crew *crew) {
    return crew->position;
}

static bool measure_round(rig_crew *crew) {
    rig_replay *replay = crew->replay;
    RIG_WATCH_IF(replay->foreign);
    const rig_trace *trace = replay->job.trace;
    if (!follow(crew, play_round(crew)))
        return false;
    rig_replay_track_worst(replay);
    if (crew->position - 1 == trace->summary.peak_event)
        replay->outcome.at_peak = rig_replay_fragmentation(replay, true);
    rig_inner_progress("replaying", crew->position, trace->events.count);
    rig_status status = rig_gauge_read(replay);
    crew->position -= status != RIG_OK;
    return status == RIG_OK || stop(crew, status);
}

bool rig_crew_measure(rig_replay *replay, rig_outcome *outcome, GError **error) {
    g_autoptr(rig_crew) crew = assemble(replay, true, error);
    if (!crew)
        return false;
    replay->failure = rig_gauge_start(replay);
    while (replay->failure == RIG_OK && crew->next_round < crew->lanes.rounds.count)
        measure_round(crew);
    return rig_replay_outcome(replay, outcome, error);
}
