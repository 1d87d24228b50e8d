#include "trace/restack.h"

#include "base/interner.h"

typedef struct {
    bool anonymous;
    rig_stacks *stacks;
    rig_interner files, functions;
    const rig_stacks *old;
    rig_map new_frames, new_stacks; /* By their numbers in `old`. */
} copier;

/* Equal names stay equal, so a diagnosis still tells one site from another. */
static uint32_t add_anonymous_frame(copier *state, const rig_frame *frame) {
    uint32_t file = rig_intern(&state->files, frame->file, strlen(frame->file));
    uint32_t function = rig_intern(&state->functions, frame->function, strlen(frame->function));
    if (file == RIG_ABSENT || function == RIG_ABSENT)
        return RIG_ABSENT;
    g_autofree char *file_name =
        strcmp(frame->file, "??") == 0
            ? g_strdup(frame->file)
            : g_strdup_printf("file%u%s", file, g_str_has_suffix(frame->file, ".py") ? ".py" : "");
    g_autofree char *function_name = g_strdup_printf("function%u", function);
    return rig_stacks_add_frame(state->stacks, &(rig_frame){file_name, function_name, frame->line});
}

static uint32_t copy_frame(copier *state, uint32_t old) {
    uint32_t number = rig_map_get(&state->new_frames, old);
    if (number != RIG_ABSENT)
        return number;
    rig_frame frame = rig_stacks_frame(state->old, old);
    number = state->anonymous ? add_anonymous_frame(state, &frame)
                              : rig_stacks_add_frame(state->stacks, &frame);
    return number != RIG_ABSENT && rig_map_put(&state->new_frames, old, number) ? number
                                                                                : RIG_ABSENT;
}

static uint32_t copy_stack(copier *state, uint32_t old) {
    uint32_t number = rig_map_get(&state->new_stacks, old);
    if (number != RIG_ABSENT)
        return number;
    size_t depth = 0;
    const uint32_t *old_frames = rig_stacks_get(state->old, old, &depth);
    g_autofree uint32_t *frames = g_new(uint32_t, depth + 1);
    for (size_t i = 0; i < depth; i++) {
        frames[i] = copy_frame(state, old_frames[i]);
        if (frames[i] == RIG_ABSENT)
            return RIG_ABSENT;
    }
    number = rig_stacks_add(state->stacks, frames, depth);
    return number != RIG_ABSENT && rig_map_put(&state->new_stacks, old, number) ? number
                                                                                : RIG_ABSENT;
}

static bool copy_stacks(copier *state, rig_trace *trace) {
    state->old = trace->stacks;
    bool copied = true;
    for (size_t i = 0; copied && i < trace->event_stacks.count; i++) {
        trace->event_stacks.items[i] = copy_stack(state, trace->event_stacks.items[i]);
        copied = trace->event_stacks.items[i] != RIG_ABSENT;
    }
    rig_map_clear(&state->new_frames);
    rig_map_clear(&state->new_stacks);
    rig_stacks_unref(trace->stacks);
    trace->stacks = rig_stacks_ref(state->stacks);
    return copied;
}

static bool restack(GPtrArray *traces, bool anonymous, GError **error) {
    g_autoptr(rig_stacks) stacks = rig_stacks_new();
    copier state = {anonymous, stacks};
    bool copied = true;
    for (unsigned i = 0; copied && i < traces->len; i++)
        copied = copy_stacks(&state, traces->pdata[i]);
    rig_interner_clear(&state.files);
    rig_interner_clear(&state.functions);
    return copied || rig_no_memory(error);
}

bool rig_drop_unused_stacks(GPtrArray *traces, GError **error) {
    return restack(traces, false, error);
}

bool rig_anonymize_stacks(GPtrArray *traces, GError **error) {
    return restack(traces, true, error);
}
