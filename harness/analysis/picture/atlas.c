#include "analysis/picture/atlas.h"

typedef struct {
    rig_atlas *atlas;
    uint32_t event;
    rig_patch *blocks; /* By slot. One with no bytes is not live. */
    RIG_ARRAY(rig_patch) reserved;
    rig_map reserved_by_address;
    bool no_memory;
} survey;

static double area_of(const rig_patch *patch) {
    return (double)patch->bytes * (patch->end - patch->start);
}

static int by_falling_area(const void *a, const void *b) {
    return rig_compare(area_of(b), area_of(a));
}

static void thin_out(rig_patches *patches) {
    if (patches->kept.count <= patches->most)
        return;
    rig_array_sort(&patches->kept, by_falling_area);
    patches->kept.count = patches->most;
    patches->least_area = area_of(&patches->kept.items[patches->most - 1]);
}

static void close_patch(survey *state, rig_patches *patches, rig_patch *patch) {
    if (patch->bytes == 0)
        return;
    patch->end = MAX(state->event, patch->start + 1);
    patches->total++;
    if (area_of(patch) > patches->least_area)
        state->no_memory |= !rig_array_push(&patches->kept, *patch);
    if (patches->kept.count >= 2 * patches->most)
        thin_out(patches);
    patch->bytes = 0;
}

static void see_call(void *context, const rig_call *call) {
    survey *state = context;
    if (call->kind == RIG_CALL_ACQUIRE || call->kind == RIG_CALL_MAP) {
        rig_patch patch = {call->address, call->bytes, state->event};
        state->no_memory |= !rig_array_reserve(&state->reserved, 1) ||
                            !rig_map_put(&state->reserved_by_address, call->address,
                                         (uint32_t)state->reserved.count) ||
                            !rig_array_push(&state->reserved, patch);
    } else if (call->kind == RIG_CALL_RELEASE || call->kind == RIG_CALL_UNMAP) {
        uint32_t index = rig_map_take(&state->reserved_by_address, call->address);
        if (index == RIG_ABSENT)
            return;
        close_patch(state, &state->atlas->reserved, &state->reserved.items[index]);
        rig_patch last = state->reserved.items[--state->reserved.count];
        state->reserved.items[index] = last;
        if (last.bytes)
            rig_map_put(&state->reserved_by_address, last.address, index);
    }
}

static bool follow(survey *state, const rig_job *job, size_t layout_event, GError **error) {
    const rig_trace *trace = job->trace;
    rig_job watched = *job;
    watched.watcher = (rig_device_watcher){.sees = see_call, .context = state};
    g_autoptr(rig_replay) replay = rig_replay_open(&watched, error);
    if (!replay)
        return false;
    bool running = true;
    for (; running && state->event < trace->events.count; state->event++) {
        const rig_event *event = &trace->events.items[state->event];
        if (state->event == layout_event &&
            !rig_take_layout(replay, trace, &state->atlas->layout, error))
            return false;
        running = rig_replay_advance(replay, state->event + 1);
        if (running && event->kind == RIG_EVENT_ALLOC) {
            const rig_block *block = rig_replay_block(replay, event->slot);
            state->blocks[event->slot] = (rig_patch){block->address, block->bytes, state->event};
        } else if (event->kind == RIG_EVENT_FREE || event->kind == RIG_EVENT_FREE_LATE) {
            close_patch(state, &state->atlas->blocks, &state->blocks[event->slot]);
        }
    }
    for (uint32_t slot = 0; slot < trace->summary.slots; slot++)
        close_patch(state, &state->atlas->blocks, &state->blocks[slot]);
    /* Closing the replay releases all that is still reserved, which ends those patches. */
    return state->event > layout_event ||
           rig_take_layout(replay, trace, &state->atlas->layout, error);
}

bool rig_atlas_make(const rig_job *job, size_t most_patches, size_t layout_event, rig_atlas *atlas,
                    GError **error) {
    *atlas = (rig_atlas){.blocks.most = most_patches, .reserved.most = most_patches};
    survey state = {atlas, .blocks = g_try_new0(rig_patch, (size_t)job->trace->summary.slots + 1)};
    bool done = (state.blocks || rig_no_memory(error)) &&
                follow(&state, job, layout_event, error) &&
                (!state.no_memory || rig_no_memory(error));
    thin_out(&atlas->blocks);
    thin_out(&atlas->reserved);
    g_free(state.blocks);
    rig_array_clear(&state.reserved);
    rig_map_clear(&state.reserved_by_address);
    return done;
}

void rig_atlas_clear(rig_atlas *atlas) {
    rig_array_clear(&atlas->blocks.kept);
    rig_array_clear(&atlas->reserved.kept);
    rig_array_clear(&atlas->layout);
}

typedef struct {
    rig_owned_spans *layout;
    rig_map events_by_address;
    bool no_memory;
} census;

static void add_span(void *context, const rig_span *span) {
    census *state = context;
    uint32_t event = span->kind == RIG_SPAN_USED
                         ? rig_map_get(&state->events_by_address, span->address)
                         : RIG_ABSENT;
    rig_owned_span owned = {*span, event == RIG_ABSENT ? RIG_NO_EVENT : event};
    state->no_memory |= !rig_array_push(state->layout, owned);
}

bool rig_take_layout(const rig_replay *replay, const rig_trace *trace, rig_owned_spans *layout,
                     GError **error) {
    census state = {layout};
    g_autofree bool *met = g_try_new0(bool, (size_t)trace->summary.slots + 1);
    state.no_memory = !met;
    /* Going backwards, the first event that we meet of each slot says whether it is live. */
    for (size_t i = rig_replay_position(replay); met && i--;) {
        const rig_event *event = &trace->events.items[i];
        if (!rig_event_has_slot(event->kind) || met[event->slot])
            continue;
        met[event->slot] = true;
        if (event->kind == RIG_EVENT_ALLOC && event->bytes)
            state.no_memory |=
                !rig_map_put(&state.events_by_address,
                             rig_replay_block(replay, event->slot)->address, (uint32_t)i);
    }
    rig_replay_walk(replay, add_span, &state);
    rig_map_clear(&state.events_by_address);
    return !state.no_memory || rig_no_memory(error);
}
