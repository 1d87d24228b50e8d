#include "stress/draft.h"

#include "base/map.h"

typedef struct {
    uint32_t slot, origin;
    uint8_t next; /* The kind of step that may come next: ALLOC at first. FREE stands for both. */
} block_state;

typedef struct {
    rig_trace *trace;
    RIG_ARRAY(block_state) blocks;
    uint32_t slots;
    rig_map origins;
    bool retired[UINT8_MAX + 1];
} sealer;

/* Says whether the step makes sense here, and if so gives it the fields that follow from others. */
static bool settle(sealer *state, rig_step *step, block_state *block) {
    if (step->kind == RIG_EVENT_RETIRE_POOL)
        return step->pool && !state->retired[step->pool] && (state->retired[step->pool] = true);
    if (step->kind == RIG_EVENT_FLUSH)
        return true;
    if (block->next != (step->kind == RIG_EVENT_FREE_LATE ? RIG_EVENT_FREE : step->kind))
        return false;
    if (step->kind == RIG_EVENT_ALLOC) {
        step->pool = state->retired[step->pool] ? 0 : step->pool;
        block->slot = state->slots++;
        block->next = RIG_EVENT_FREE;
        return true;
    }
    const rig_origin_names *names = &state->trace->origin_names.items[block->origin];
    step->pool = (uint8_t)names->pool[1];
    step->stream = step->kind == RIG_EVENT_FREE ? (uint16_t)names->stream : step->stream;
    block->next = step->kind == RIG_EVENT_FREE_LATE ? RIG_EVENT_COMPLETE : RIG_EVENT_KINDS;
    return true;
}

/* Returns RIG_ABSENT if there is no memory. */
static uint32_t origin_of(sealer *state, const rig_step *step) {
    uint64_t key = (uint64_t)step->stream << 32 | (uint64_t)step->thread << 16 |
                   (uint64_t)step->pool << 8 | step->alignment_bits;
    uint32_t origin = key ? rig_map_get(&state->origins, key) : 0;
    if (origin != RIG_ABSENT)
        return origin;
    origin = (uint32_t)state->trace->origin_names.count;
    rig_origin_names names = {step->stream,
                              {0, step->pool},
                              step->thread,
                              step->alignment_bits ? UINT64_C(1) << step->alignment_bits : 0};
    bool added = rig_array_push(&state->trace->origin_names, names) &&
                 rig_map_put(&state->origins, key, origin);
    return added ? origin : RIG_ABSENT;
}

static bool write_events(sealer *state, rig_draft *draft) {
    rig_trace *trace = state->trace;
    if (!rig_array_push(&trace->origin_names, (rig_origin_names){0}) ||
        !rig_array_reserve(&trace->events, draft->count))
        return false;
    for (size_t i = 0; i < draft->count; i++) {
        rig_step step = draft->items[i];
        if (!rig_array_pad(&state->blocks, (size_t)step.block + 1))
            return false;
        block_state *block = &state->blocks.items[step.block];
        if (!settle(state, &step, block))
            continue;
        uint32_t origin = origin_of(state, &step);
        if (origin == RIG_ABSENT)
            return false;
        if (step.kind == RIG_EVENT_ALLOC)
            block->origin = origin;
        draft->items[trace->events.count] = step;
        trace->events.items[trace->events.count++] =
            (rig_event){step.bytes, block->slot, step.kind, origin & (RIG_MAX_ORIGINS - 1)};
    }
    draft->count = trace->events.count;
    return true;
}

rig_trace *rig_draft_seal(rig_draft *draft, GError **error) {
    g_autoptr(rig_trace) trace = rig_trace_new(NULL);
    sealer state = {.trace = trace};
    bool written = write_events(&state, draft) || rig_no_memory(error);
    rig_array_clear(&state.blocks);
    rig_map_clear(&state.origins);
    return written && rig_trace_seal(trace, error) ? g_steal_pointer(&trace) : NULL;
}

void rig_draft_renumber(rig_draft *draft, const rig_trace *trace) {
    for (size_t i = 0; i < draft->count; i++) {
        const rig_origin *origin = &trace->origins.items[trace->events.items[i].origin];
        rig_step *step = &draft->items[i];
        if (step->kind == RIG_EVENT_COMPLETE)
            continue;
        step->stream = (uint16_t)origin->stream;
        step->pool = (uint8_t)origin->pool;
        step->thread = (uint16_t)origin->thread;
    }
}
