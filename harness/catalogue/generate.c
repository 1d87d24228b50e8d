#include "catalogue/generate.h"

#include "base/options.h"
#include "base/progress.h"
#include "base/text.h"
#include "trace/builder.h"

enum { STEPS, SEED, FIXED, COMMON_OPTIONS };
/* After this many steps, the length of the whole trace can be foreseen. */
enum { TELLING_STEPS = 64 };

typedef struct {
    rig_program program; /* First, so that a program is its generator. */
    rig_builder *builder;
    rig_trace *trace;
    GError *error;
    rig_tensor last_tensor;
    rig_map stacks_by_line;
    RIG_ARRAY(rig_tensor) kept;
    GPtrArray *scratch;
    bool looping;
    size_t events_before_loop;
} generator;

static size_t count_options(const rig_pattern *pattern) {
    size_t count = 0;
    while (pattern->options && pattern->options[count].name)
        count++;
    return count;
}

rig_option *rig_pattern_options(const rig_pattern *pattern) {
    size_t own = count_options(pattern);
    rig_option *options = g_new0(rig_option, own + COMMON_OPTIONS + 1);
    for (size_t i = 0; i < own; i++)
        options[i] = pattern->options[i];
    g_autofree char *steps = g_strdup_printf("%" G_GUINT64_FORMAT, pattern->steps);
    options[own + STEPS] = (rig_option){
        "steps", RIG_OPTION_COUNT,      g_intern_string(steps), "Rounds of the main loop",
        1,       RIG_MAX_PATTERN_EVENTS};
    options[own + SEED] = (rig_option){"seed", RIG_OPTION_COUNT, "0", "Seeds its random choices"};
    if (pattern->has_fixed_variant)
        options[own + FIXED] = (rig_option){"fixed", RIG_OPTION_FLAG, "false", "Apply the fix"};
    return options;
}

static bool find_stack(generator *state, const rig_source_line *line, uint32_t *stack) {
    uint64_t key = (uint64_t)(uintptr_t)line->function << 16 ^ line->line;
    *stack = rig_map_get(&state->stacks_by_line, key);
    if (G_LIKELY(*stack != RIG_ABSENT))
        return true;
    /* Not the path that the compiler was given, which differs from build to build. */
    g_autofree char *name = g_path_get_basename(line->file);
    g_autofree char *file = g_strconcat("workloads/patterns/", name, NULL);
    uint32_t frame =
        rig_stacks_add_frame(state->trace->stacks, &(rig_frame){file, line->function, line->line});
    if (frame != RIG_ABSENT)
        *stack = rig_stacks_add(state->trace->stacks, &frame, 1);
    return (*stack != RIG_ABSENT && rig_map_put(&state->stacks_by_line, key, *stack)) ||
           rig_no_memory(&state->error);
}

/* A plain free belongs to the stream that made the block, whichever is current. */
static bool find_origin(generator *state, rig_event_kind kind, rig_entry *entry) {
    rig_origin_names names = {.stream = state->program.stream, .thread = state->program.thread};
    if (state->trace->origin_names.count == 1 && !names.stream && !names.thread)
        return true;
    const rig_event *made =
        kind == RIG_EVENT_FREE ? rig_builder_find(state->builder, entry->key) : NULL;
    if (made)
        names.stream = state->trace->origin_names.items[made->origin].stream;
    return rig_builder_origin(state->builder, &names, &entry->origin, &state->error);
}

static bool check_length(generator *state, double events) {
    return events <= RIG_MAX_PATTERN_EVENTS ||
           rig_bad_input(&state->error, "that would make more than %s events: ask for fewer steps",
                         rig_count_text(RIG_MAX_PATTERN_EVENTS).text);
}

static void emit(generator *state, rig_event_kind kind, rig_entry entry,
                 const rig_source_line *line) {
    if (!state->error && (entry.key || !rig_event_has_slot(kind)) &&
        check_length(state, (double)state->trace->events.count) &&
        find_stack(state, line, &entry.stack) && find_origin(state, kind, &entry))
        rig_builder_add(state->builder, kind, &entry, &state->error);
}

static bool next_step(generator *state, const rig_source_line *line) {
    rig_program *program = &state->program;
    if (!state->looping) {
        state->looping = true;
        state->events_before_loop = state->trace->events.count;
        return !state->error;
    }
    emit(state, RIG_EVENT_STEP, (rig_entry){0}, line);
    if (++program->step % TELLING_STEPS == 0 && !state->error) {
        double events = (double)(state->trace->events.count - state->events_before_loop);
        check_length(state, events / (double)program->step * (double)program->steps);
        rig_progress("generating", program->step, program->steps);
    }
    return !state->error && program->step < program->steps;
}

static uint64_t act(rig_program *program, rig_action action, uint64_t operand,
                    const rig_source_line *line) {
    static const rig_event_kind kinds[] = {
        [RIG_DO_NEW] = RIG_EVENT_ALLOC,
        [RIG_DO_DROP] = RIG_EVENT_FREE,
        [RIG_DO_DROP_IN_USE] = RIG_EVENT_FREE_LATE,
        [RIG_DO_FINISH] = RIG_EVENT_COMPLETE,
        [RIG_DO_REFUSED] = RIG_EVENT_FAILED,
        [RIG_DO_EMPTY_CACHE] = RIG_EVENT_FLUSH,
        [RIG_DO_TAKE_OUTSIDE] = RIG_EVENT_OUTSIDE,
        [RIG_DO_RETURN_OUTSIDE] = RIG_EVENT_OUTSIDE_FREE,
    };
    generator *state = (generator *)program;
    switch (action) {
    case RIG_DO_NEXT_STEP:
        return next_step(state, line);
    case RIG_DO_NEW:
    case RIG_DO_TAKE_OUTSIDE:
    case RIG_DO_REFUSED:
        emit(state, kinds[action], (rig_entry){++state->last_tensor, operand}, line);
        return state->last_tensor;
    case RIG_DO_KEEP:
        if (!state->error && !rig_array_push(&state->kept, operand))
            rig_no_memory(&state->error);
        return 0;
    case RIG_DO_DROP_KEPT:
        for (size_t i = 0; i < state->kept.count; i++)
            emit(state, RIG_EVENT_FREE, (rig_entry){state->kept.items[i]}, line);
        state->kept.count = 0;
        return 0;
    default:
        emit(state, kinds[action], (rig_entry){operand}, line);
        return 0;
    }
}

static void *scratch(rig_program *program, size_t count, size_t item_bytes) {
    generator *state = (generator *)program;
    void *memory = g_try_malloc0_n(MAX(count, 1), item_bytes);
    if (!memory && !state->error)
        rig_no_memory(&state->error);
    g_ptr_array_add(state->scratch, memory);
    return memory;
}

rig_trace *rig_generate(const rig_pattern *pattern, const char *settings_text, const char *target,
                        GError **error) {
    g_autofree rig_option *options = rig_pattern_options(pattern);
    g_auto(rig_settings) settings = {0};
    if (!rig_settings_parse(&settings, options, settings_text, false, error))
        return NULL;
    const rig_value *common = settings.values + count_options(pattern);
    g_autoptr(rig_builder) builder = rig_builder_new(NULL);
    g_autoptr(GPtrArray) scratches = g_ptr_array_new_with_free_func(g_free);
    generator state = {
        .program = {settings.values, target, common[FIXED].flag, .steps = common[STEPS].number,
                    .random_state = common[SEED].number, .act = act, .scratch = scratch},
        .builder = builder,
        .trace = rig_builder_trace(builder),
        .scratch = scratches,
    };
    state.trace->format = "pattern";
    if (pattern->on_host) {
        state.trace->device = -1;
        state.trace->device_type = g_strdup("cpu");
    }
    pattern->run(&state.program);
    rig_map_clear(&state.stacks_by_line);
    rig_array_clear(&state.kept);
    if (!state.error)
        return rig_builder_finish(builder, error);
    g_propagate_error(error, state.error);
    return NULL;
}
