/* Replay on threads, seen by an allocator that checks who calls it and when. */
#include "replay/crew.h"
#include "trace/builder.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

enum { THREADS = 4, KEYS = 64, EVENTS = 3000 };

struct rig_allocator {
    pthread_t threads[THREADS];
    atomic_int inside, live, calls;
    bool exclusive;
    uint64_t refused_bytes;
    uint64_t slow_bytes; /* A block of this size takes long to free. */
    pthread_t main_thread;
};

static rig_status create(const rig_allocator_setup *setup, rig_allocator **spy, rig_message *why) {
    (void)why;
    *spy = setup->context;
    return RIG_OK;
}

static void destroy(rig_allocator *spy) {
    g_assert_cmpint(spy->live, ==, 0);
}

static void note_call(rig_allocator *spy, const rig_origin *origin) {
    if (pthread_equal(pthread_self(), spy->main_thread))
        return;
    int others = spy->inside++;
    g_assert_true(others == 0 || !spy->exclusive);
    if (++spy->calls % 256 == 0)
        sched_yield();
    if (!spy->threads[origin->thread])
        spy->threads[origin->thread] = pthread_self();
    g_assert_true(pthread_equal(spy->threads[origin->thread], pthread_self()));
    spy->inside--;
}

static rig_status allocate(rig_allocator *spy, uint64_t bytes, const rig_origin *origin,
                           rig_block *block) {
    note_call(spy, origin);
    if (bytes == spy->refused_bytes)
        return RIG_OUT_OF_MEMORY;
    void *memory = g_memdup2(&bytes, sizeof bytes);
    *block = (rig_block){(uintptr_t)memory, bytes + bytes % 7, memory};
    spy->live++;
    return RIG_OK;
}

static void free_block(rig_allocator *spy, const rig_block *block, const rig_origin *origin) {
    note_call(spy, origin);
    uint64_t bytes = *(uint64_t *)block->handle;
    g_assert_cmpuint(block->bytes, ==, bytes + bytes % 7);
    if (bytes == spy->slow_bytes)
        g_usleep(20000);
    g_free(block->handle);
    spy->live--;
}

/* Any thread may free any block, some late. The size of an allocation tells its event. */
static rig_trace *random_trace(guint32 seed) {
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    g_autoptr(rig_builder) builder = rig_builder_new(NULL);
    for (uint64_t i = 0; i < EVENTS; i++) {
        rig_entry entry = {.key = g_rand_int(random) % KEYS, .bytes = 1000 + i};
        rig_origin_names names = {.stream = entry.key, .thread = g_rand_int(random) % THREADS};
        g_assert_true(rig_builder_origin(builder, &names, &entry.origin, NULL));
        const rig_event *latest = rig_builder_find(builder, entry.key);
        rig_event_kind kind = !latest                               ? RIG_EVENT_ALLOC
                              : latest->kind == RIG_EVENT_FREE_LATE ? RIG_EVENT_COMPLETE
                              : i % 5                               ? RIG_EVENT_FREE
                                                                    : RIG_EVENT_FREE_LATE;
        g_assert_true(rig_builder_add(builder, kind, &entry, NULL));
    }
    return rig_builder_finish(builder, NULL);
}

typedef struct {
    rig_allocator spy;
    rig_allocator_spec spec;
    rig_target_spec *target;
    rig_trace *trace;
    rig_job job;
} fixture;

static void set_up(fixture *test, const void *thread_safe) {
    test->spy = (rig_allocator){.exclusive = !thread_safe, .main_thread = pthread_self()};
    test->spec = (rig_allocator_spec){
        .text = "spy",
        .table = {.name = "spy",
                  .kind = RIG_KIND_NATIVE,
                  .flags = thread_safe ? RIG_THREAD_SAFE : 0,
                  .create = create,
                  .destroy = destroy,
                  .allocate = allocate,
                  .free = free_block},
    };
    test->target = rig_target_spec_parse("cpu,touch:false", NULL);
    test->trace = random_trace(thread_safe ? 1 : 2);
    test->job =
        (rig_job){test->trace, &test->spec, test->target, RIG_UNBOUNDED, .context = &test->spy};
}

static void tear_down(fixture *test, const void *unused) {
    (void)unused;
    rig_target_spec_free(test->target);
    rig_trace_free(test->trace);
}

static void test_each_thread_plays_its_own(fixture *test, const void *thread_safe) {
    g_assert_true(rig_job_is_threaded(&test->job) == (thread_safe != NULL));
    g_autoptr(rig_replay) replay = rig_replay_open(&test->job, NULL);
    g_autoptr(rig_crew) crew = rig_crew_new(replay, NULL);
    const uint64_t *counts = test->trace->summary.counts;
    uint64_t calls = counts[RIG_EVENT_ALLOC] + counts[RIG_EVENT_FREE] + counts[RIG_EVENT_COMPLETE];
    for (uint64_t pass = 1; pass <= 2; pass++) {
        g_assert_true(rig_crew_race(crew));
        g_assert_cmpuint((uint64_t)test->spy.calls, ==, pass * calls);
        rig_crew_rewind(crew);
        g_assert_cmpint(test->spy.live, ==, 0);
    }
    for (size_t i = 1; i < THREADS; i++)
        g_assert_false(pthread_equal(test->spy.threads[i - 1], test->spy.threads[i]));
}

static void test_books_are_those_of_one_thread(fixture *test, const void *unused) {
    (void)unused;
    rig_outcome alone;
    rig_outcome together;
    g_assert_true(rig_replay_whole(&test->job, &alone, NULL));
    g_autoptr(rig_replay) replay = rig_replay_open(&test->job, NULL);
    g_assert_true(rig_crew_measure(replay, &together, NULL));
    g_assert_cmpuint(together.peak.live_bytes, ==, alone.peak.live_bytes);
    g_assert_cmpuint(together.peak.requested_bytes, ==, alone.peak.requested_bytes);
    g_assert_cmpuint(together.peak.allocated_bytes, ==, alone.peak.allocated_bytes);
    g_assert_cmpuint(together.now.allocated_bytes, ==, alone.now.allocated_bytes);
    g_assert_cmpfloat(together.at_peak.internal, ==, alone.at_peak.internal);
}

static void test_refusal_stops_every_thread(fixture *test, const void *unused) {
    (void)unused;
    size_t event = EVENTS / 2;
    while (test->trace->events.items[event].kind != RIG_EVENT_ALLOC)
        event++;
    test->spy.refused_bytes = test->trace->events.items[event].bytes;
    g_autoptr(rig_replay) replay = rig_replay_open(&test->job, NULL);
    g_autoptr(rig_crew) crew = rig_crew_new(replay, NULL);
    g_assert_false(rig_crew_race(crew));
    rig_outcome outcome;
    g_assert_true(rig_replay_outcome(replay, &outcome, NULL));
    g_assert_cmpuint(outcome.oom_event, ==, event);
}

/* The second block takes over the first one's cell, where the other thread is already looking. */
static void test_a_free_waits_for_its_own_block(fixture *test, const void *unused) {
    (void)unused;
    g_autoptr(rig_builder) builder = rig_builder_new(NULL);
    uint32_t other = 0;
    rig_builder_origin(builder, &(rig_origin_names){.thread = 1}, &other, NULL);
    rig_builder_add(builder, RIG_EVENT_ALLOC, &(rig_entry){.key = 9, .bytes = 900}, NULL);
    rig_builder_add(builder, RIG_EVENT_FREE, &(rig_entry){.key = 9}, NULL);
    rig_builder_add(builder, RIG_EVENT_ALLOC, &(rig_entry){.key = 1, .bytes = 100}, NULL);
    rig_builder_add(builder, RIG_EVENT_FREE, &(rig_entry){.key = 1}, NULL);
    rig_builder_add(builder, RIG_EVENT_ALLOC, &(rig_entry){.key = 2, .bytes = 200}, NULL);
    rig_builder_add(builder, RIG_EVENT_FREE, &(rig_entry){.key = 2, .origin = other}, NULL);
    g_autoptr(rig_trace) trace = rig_builder_finish(builder, NULL);
    test->job.trace = trace;
    test->spy.slow_bytes = 100;
    g_autoptr(rig_replay) replay = rig_replay_open(&test->job, NULL);
    g_autoptr(rig_crew) crew = rig_crew_new(replay, NULL);
    g_assert_true(rig_crew_race(crew));
    g_assert_cmpint(test->spy.live, ==, 0);
}

int main(int argc, char **argv) {
    g_test_init(&argc, &argv, NULL);
    g_test_add("/crew/free-running", fixture, "safe", set_up, test_each_thread_plays_its_own,
               tear_down);
    g_test_add("/crew/under-a-lock", fixture, NULL, set_up, test_each_thread_plays_its_own,
               tear_down);
    g_test_add("/crew/books", fixture, "safe", set_up, test_books_are_those_of_one_thread,
               tear_down);
    g_test_add("/crew/refusal", fixture, "safe", set_up, test_refusal_stops_every_thread,
               tear_down);
    g_test_add("/crew/own-block", fixture, "safe", set_up, test_a_free_waits_for_its_own_block,
               tear_down);
    return g_test_run();
}
