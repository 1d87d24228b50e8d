/* What the spans of a profile say about its requests: their stacks, and where steps end. */
#include "trace/formats/chrome.h"
#include "trace/formats/json_scanner.h"
#include "trace/formats/step_marks.h"

enum { MAX_STACK_DEPTH = 256 };

static const char *name_of(const rig_chrome_profile *profile, const rig_chrome_span *span) {
    return rig_interned(&profile->names, span->name);
}

bool rig_chrome_find_steps(const rig_chrome_profile *profile, rig_chrome_times *times_ns) {
    for (size_t kind = 0; kind < G_N_ELEMENTS(rig_step_marks) && times_ns->count == 0; kind++) {
        const rig_chrome_span *last = NULL;
        for (size_t i = 0; i < profile->spans.count; i++) {
            const rig_chrome_span *span = &profile->spans.items[i];
            if ((last && span->end_ns <= last->end_ns) ||
                !rig_ends_step(&rig_step_marks[kind], name_of(profile, span),
                               last ? name_of(profile, last) : NULL))
                continue;
            last = span;
            if (!rig_array_push(times_ns, span->end_ns))
                return false;
        }
    }
    return true;
}

/* A Python function is named `file(line): function`. Operators and built-ins have no file. */
static uint32_t add_frame(rig_stacks *stacks, const char *raw_name) {
    g_autofree char *name = rig_token_text((rig_token){raw_name, strlen(raw_name)});
    char *closer = g_strrstr(name, "): ");
    char *digits = closer;
    while (digits && digits > name && g_ascii_isdigit(digits[-1]))
        digits--;
    if (digits != closer && digits > name && digits[-1] == '(') {
        digits[-1] = '\0';
        uint64_t line = g_ascii_strtoull(digits, NULL, 10);
        return rig_stacks_add_frame(
            stacks, &(rig_frame){name, closer + 3, (uint32_t)MIN(line, UINT32_MAX)});
    }
    /* A step's number would split one site into many, as would the address in
     * `<built-in method add of Tensor object at 0x7f00>`. */
    if (g_str_has_prefix(name, RIG_PROFILER_STEP_PREFIX))
        *strchr(name, '#') = '\0';
    char *address = name[0] == '<' ? strstr(name, " at 0x") : NULL;
    if (address)
        g_strlcpy(address, ">", 2);
    return rig_stacks_add_frame(stacks, &(rig_frame){"??", name, 0});
}

typedef struct {
    int64_t end_ns;
    uint32_t name;
    /* The stack of which it is the innermost frame, or RIG_NO_STACK until that is needed. */
    uint32_t stack;
    int64_t stack_end_ns;
} open_span;

typedef RIG_ARRAY(open_span) thread_state;

typedef struct {
    const rig_chrome_profile *profile;
    rig_stacks *stacks;
    thread_state *threads;
    uint32_t *frames; /* By name: its frame plus 1, or 0. */
    size_t next_span;
} sweeper;

static void close_before(thread_state *thread, int64_t time_ns) {
    while (thread->count && thread->items[thread->count - 1].end_ns < time_ns)
        thread->count--;
}

static bool open_until(sweeper *state, int64_t time_ns) {
    for (; state->next_span < state->profile->spans.count; state->next_span++) {
        const rig_chrome_span *span = &state->profile->spans.items[state->next_span];
        if (span->start_ns > time_ns)
            break;
        thread_state *thread = &state->threads[span->thread];
        close_before(thread, span->start_ns + 1);
        if (!rig_array_push(thread, (open_span){span->end_ns, span->name}))
            return false;
    }
    return true;
}

static uint32_t stack_of(sweeper *state, const rig_chrome_request *request) {
    if (!open_until(state, request->time_ns))
        return RIG_ABSENT;
    thread_state *thread = &state->threads[request->thread];
    close_before(thread, request->time_ns);
    if (thread->count == 0)
        return RIG_NO_STACK;
    open_span *innermost = &thread->items[thread->count - 1];
    if (innermost->stack != RIG_NO_STACK && request->time_ns <= innermost->stack_end_ns)
        return innermost->stack;

    uint32_t frames[MAX_STACK_DEPTH];
    size_t depth = 0;
    innermost->stack_end_ns = innermost->end_ns;
    for (size_t i = 0; i < MIN(thread->count, MAX_STACK_DEPTH); i++) {
        const open_span *span = innermost - i;
        /* Spans do not always nest: an annotation outlives the call that starts it. */
        if (span->end_ns < request->time_ns)
            continue;
        innermost->stack_end_ns = MIN(innermost->stack_end_ns, span->end_ns);
        uint32_t *known = &state->frames[span->name];
        if (*known == 0)
            *known = add_frame(state->stacks, rig_interned(&state->profile->names, span->name)) + 1;
        if (*known == 0)
            return RIG_ABSENT;
        frames[depth++] = *known - 1;
    }
    return innermost->stack = rig_stacks_add(state->stacks, frames, depth);
}

uint32_t *rig_chrome_find_stacks(const rig_chrome_profile *profile, rig_stacks *stacks) {
    uint32_t thread_count = rig_interner_count(&profile->threads);
    g_autofree thread_state *threads = g_try_new0(thread_state, thread_count);
    g_autofree uint32_t *frames = g_try_new0(uint32_t, rig_interner_count(&profile->names) + 1);
    g_autofree uint32_t *found = g_try_new(uint32_t, profile->requests.count);
    sweeper state = {profile, stacks, threads, frames};
    bool done = threads && frames && found;
    for (size_t i = 0; done && i < profile->requests.count; i++) {
        found[i] = stack_of(&state, &profile->requests.items[i]);
        done = found[i] != RIG_ABSENT;
    }
    for (uint32_t i = 0; threads && i < thread_count; i++)
        rig_array_clear(&threads[i]);
    return done ? g_steal_pointer(&found) : NULL;
}
