#include "replay/verify.h"

typedef struct {
    const rig_trace *trace;
    const rig_allocator_table *model;
    rig_replay *replay;
    size_t event;
    size_t next_call;
    bool missed; /* During this event. */
} follower;

static void repeat_releases(follower *state) {
    const rig_recording *recording = &state->trace->recording;
    for (; state->next_call < recording->calls.count; state->next_call++) {
        const rig_recorded_call *call = &recording->calls.items[state->next_call];
        if (call->event > state->event)
            break;
        if (call->kind == RIG_RECORDED_RELEASE || call->kind == RIG_RECORDED_UNMAP)
            state->model->evict(rig_replay_allocator(state->replay), call->address, call->bytes);
        rig_watchdog_tick();
    }
}

static rig_status on_miss(void *context) {
    follower *state = context;
    state->missed = true;
    repeat_releases(state);
    bool refused = state->trace->events.items[state->event].kind == RIG_EVENT_FAILED;
    return refused ? RIG_OUT_OF_MEMORY : RIG_OK;
}

static void compare(rig_verification *verification, size_t event, uint64_t expected,
                    uint64_t actual) {
    if (expected != actual && verification->wrong_addresses++ == 0)
        *verification = (rig_verification){1, event, expected, actual};
}

static void follow(follower *state, rig_verification *verification) {
    const rig_trace *trace = state->trace;
    bool evicts = state->model->evict != NULL;
    size_t allocation = rig_replay_position(state->replay);
    for (size_t i = allocation; i < trace->events.count; i++) {
        const rig_event *event = &trace->events.items[i];
        state->event = i;
        state->missed = false;
        bool running = true;
        if (event->kind == RIG_EVENT_FLUSH && evicts)
            rig_replay_skip(state->replay);
        else
            running = rig_replay_advance(state->replay, i + 1);
        if (evicts)
            repeat_releases(state);

        if (event->kind == RIG_EVENT_ALLOC) {
            uint64_t expected = trace->recording.addresses.items[allocation++];
            uint64_t actual = rig_replay_block(state->replay, event->slot)->address;
            if (i >= trace->inherited && event->bytes)
                compare(verification, i, expected, running ? actual : RIG_REFUSED);
        } else if (event->kind == RIG_EVENT_FAILED && evicts && running && !state->missed) {
            compare(verification, i, RIG_REFUSED, 0);
        }
    }
}

static bool verify_job(const rig_job *plain, void *verification, GError **error) {
    follower state = {.trace = plain->trace, .model = &plain->allocator->table};
    rig_job job = *plain;
    job.on_miss = on_miss;
    job.context = &state;
    RIG_WATCH_IF(job.allocator->foreign);
    g_autoptr(rig_replay) replay = rig_replay_open(&job, error);
    if (!replay)
        return false;
    state.replay = replay;
    follow(&state, verification);
    rig_outcome unused;
    return rig_replay_outcome(replay, &unused, error);
}

bool rig_verify(const rig_trace *trace, const rig_allocator_spec *model,
                rig_verification *verification, GError **error) {
    *verification = (rig_verification){.first_event = RIG_NO_EVENT};
    if (!rig_require_history(trace, error))
        return false;
    if (trace->recording.addresses.count < trace->summary.counts[RIG_EVENT_ALLOC])
        return rig_bad_input(error, "%s: the trace holds no addresses to check", trace->label);

    g_autoptr(rig_target_spec) sim = rig_target_spec_parse(NULL, NULL);
    rig_job job = {trace, model, sim, RIG_UNBOUNDED};
    rig_ending ending;
    bool done =
        rig_run_isolated(&job, verify_job, verification, sizeof *verification, &ending, error);
    if (ending.kind != RIG_FINISHED)
        *verification = (rig_verification){RIG_UNKNOWN, RIG_NO_EVENT, .ending = ending};
    return done;
}
