/* Delta debugging (Zeller and Hildebrandt, 2002): drop ever shorter runs of steps while the failure
 * stays, then make what is left plainer, and go round again until nothing changes. */
#include "stress/shrink.h"

#include "base/clock.h"
#include "base/progress.h"

enum {
    MOST_EFFORT = 30000000,     /* In events played. */
    EFFORT_PER_TRY = 8000,      /* Starting a process and a device. */
    EFFORT_PER_HANG = 15000000, /* For one that takes the full time. */
    LONGEST_FOR_PAIRS = 24,
    /* How much sooner a candidate is given up as hanging. The result is confirmed in full. */
    HASTE = 10,
    HASTE_FOR_HANGS = 100,
};

/* Only a race is shrunk by the clock, as it gives a different result each time anyway. */
#define RACE_NS INT64_C(1500000000)

typedef struct {
    rig_case *best;
    double hang_seconds;
    uint64_t safe_bytes; /* Requests that add up to less need no bound. */
    int64_t start_ns;
    uint64_t effort;
    bool improved;
    GError *error;
} shrinker;

static bool play(const void *context, void *notes, GError **error) {
    const rig_trial *trial = context;
    rig_trial_result result;
    if (trial->threaded)
        return rig_trial_race(trial, error);
    /* The number of the call that must fail changes with the trace, so look for it again. */
    return trial->fault.call ? rig_trial_sweep(trial, notes, error)
                             : rig_trial_run(trial, &result, error);
}

/* Sets the case's finding, and its fault if it has one. */
static bool judge(rig_case *candidate, double hang_seconds, GError **error) {
    g_autoptr(rig_trace) trace = rig_draft_seal(&candidate->draft, error);
    rig_trial trial = candidate->trial;
    trial.job.trace = trace;
    rig_sweep sweep = {0};
    rig_guarded guarded = {play, &trial, &sweep, sizeof sweep, hang_seconds, .quiet = true};
    if (!trace || !rig_guard_run(&guarded, &candidate->finding, error))
        return false;
    candidate->trial.fault = sweep.fault;
    return true;
}

static bool may_go_on(const shrinker *state) {
    bool late = state->best->trial.threaded && rig_now_ns() - state->start_ns > RACE_NS;
    return !state->error && state->effort < MOST_EFFORT && !late;
}

/* False if there is no memory. */
static bool copy_case(const rig_case *original, rig_case *copy) {
    *copy = *original;
    size_t count = original->draft.count;
    copy->draft = (rig_draft){g_try_new(rig_step, count + 1), count, count + 1};
    if (copy->draft.items && count)
        memcpy(copy->draft.items, original->draft.items, count * sizeof(rig_step));
    return copy->draft.items != NULL;
}

/* Starts a candidate, which must then be offered. */
static bool propose(shrinker *state, rig_case *candidate) {
    return may_go_on(state) && (copy_case(state->best, candidate) || rig_no_memory(&state->error));
}

/* Keeps the candidate if it fails too, and says whether it did. */
static bool offer(shrinker *state, rig_case *candidate) {
    bool hanging = state->best->finding.kind == RIG_FOUND_HANG;
    unsigned haste = hanging && !candidate->trial.threaded ? HASTE_FOR_HANGS : HASTE;
    bool judged = judge(candidate, state->hang_seconds / haste, &state->error);
    bool hangs = judged && candidate->finding.kind == RIG_FOUND_HANG;
    state->effort +=
        candidate->draft.count + EFFORT_PER_TRY + (hangs ? EFFORT_PER_HANG / haste : 0);
    rig_progress("shrinking", state->effort, MOST_EFFORT);
    if (!judged || candidate->finding.kind == RIG_FOUND_NOTHING || (hangs && !hanging)) {
        rig_draft_clear(&candidate->draft);
        return false;
    }
    if (candidate->finding.event != RIG_NO_EVENT)
        candidate->draft.count = candidate->finding.event + 1;
    rig_draft_clear(&state->best->draft);
    *state->best = *candidate;
    return state->improved = true;
}

static void cut(rig_draft *draft, size_t first, size_t length) {
    draft->count -= length;
    memmove(draft->items + first, draft->items + first + length,
            (draft->count - first) * sizeof *draft->items);
}

static void drop_runs(shrinker *state, size_t length) {
    const rig_draft *draft = &state->best->draft;
    rig_case candidate;
    for (size_t first = 0; first < draft->count && propose(state, &candidate);) {
        cut(&candidate.draft, first, MIN(length, draft->count - first));
        first += offer(state, &candidate) ? 0 : length;
    }
}

static void drop_pairs(shrinker *state) {
    const rig_draft *draft = &state->best->draft;
    rig_case candidate;
    for (size_t second = 1; second < draft->count; second++) {
        for (size_t first = 0; first < second && propose(state, &candidate); first++) {
            cut(&candidate.draft, second, 1);
            cut(&candidate.draft, first, 1);
            if (offer(state, &candidate))
                return;
        }
    }
}

/* Makes one request of two, where it is their sum that matters. */
static void fuse_neighbours(shrinker *state) {
    const rig_draft *draft = &state->best->draft;
    rig_case candidate;
    for (size_t i = draft->count; i-- > 1;) {
        if (i >= draft->count || !draft->items[i].bytes || !draft->items[i - 1].bytes ||
            !propose(state, &candidate))
            continue;
        candidate.draft.items[i - 1].bytes = draft->items[i - 1].bytes + draft->items[i].bytes;
        cut(&candidate.draft, i, 1);
        offer(state, &candidate);
    }
}

/* Each returns the step made plainer in one way. */
typedef rig_step simplifier(rig_step step);

static rig_step on_time(rig_step step) {
    step.kind = step.kind == RIG_EVENT_FREE_LATE ? RIG_EVENT_FREE : step.kind;
    return step;
}

static rig_step on_stream_0(rig_step step) {
    step.stream = step.kind == RIG_EVENT_FREE ? step.stream : 0;
    return step;
}

static rig_step on_thread_0(rig_step step) {
    step.thread = 0;
    return step;
}

static rig_step in_pool_0(rig_step step) {
    step.pool = step.kind == RIG_EVENT_ALLOC ? 0 : step.pool;
    return step;
}

static rig_step unaligned(rig_step step) {
    step.alignment_bits = 0;
    return step;
}

static rig_step one_byte(rig_step step) {
    step.bytes = MIN(step.bytes, 1);
    return step;
}

static rig_step power_below(rig_step step) {
    step.bytes = step.bytes > 1 ? UINT64_C(1) << (g_bit_storage(step.bytes - 1) - 1) : step.bytes;
    return step;
}

static rig_step half_the_excess(rig_step step) {
    step.bytes -= (step.bytes - power_below(step).bytes) / 2;
    return step;
}

static bool same_step(rig_step a, rig_step b) {
    return a.bytes == b.bytes && a.kind == b.kind && a.stream == b.stream && a.thread == b.thread &&
           a.pool == b.pool && a.alignment_bits == b.alignment_bits;
}

/* Says whether some steps from `first` up to `end` changed, and the failure stayed. */
static bool simplify_steps(shrinker *state, simplifier *simplify, size_t first, size_t end) {
    const rig_draft *draft = &state->best->draft;
    end = MIN(end, draft->count);
    while (first < end && same_step(draft->items[first], simplify(draft->items[first])))
        first++;
    rig_case candidate;
    if (first >= end || !propose(state, &candidate))
        return false;
    for (size_t i = first; i < end; i++)
        candidate.draft.items[i] = simplify(candidate.draft.items[i]);
    return offer(state, &candidate);
}

static void simplify_all(shrinker *state, bool one_by_one) {
    static simplifier *const simplifiers[] = {on_time,   on_thread_0, on_stream_0, in_pool_0,
                                              unaligned, one_byte,    power_below, half_the_excess};
    for (size_t way = 0; way < G_N_ELEMENTS(simplifiers); way++) {
        while (simplify_steps(state, simplifiers[way], 0, SIZE_MAX))
            continue;
        for (size_t i = 0; one_by_one && i < state->best->draft.count; i++) {
            while (simplify_steps(state, simplifiers[way], i, i + 1))
                continue;
        }
    }
}

static uint64_t total_bytes(const rig_draft *draft) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < draft->count; i++)
        bytes = MIN(bytes + draft->items[i].bytes, RIG_MAX_BYTES);
    return bytes;
}

static bool try_bounds(shrinker *state, rig_bounds bounds) {
    rig_case candidate;
    if (!propose(state, &candidate))
        return false;
    /* An original may read the card's size only once, and all candidates meet the same one. */
    if (candidate.trial.original) {
        bounds.card_bytes = candidate.trial.job.bounds.card_bytes;
        bounds.capacity_bytes = MIN(bounds.capacity_bytes, bounds.card_bytes);
    }
    candidate.trial.job.bounds = bounds;
    return offer(state, &candidate);
}

static uint64_t half_in_mib(uint64_t bytes) {
    return bytes / 2 / RIG_MIB * RIG_MIB;
}

/* Does without each bound, or else halves it, so that fewer blocks reach it. */
static void simplify_bounds(shrinker *state) {
    const rig_bounds *now = &state->best->trial.job.bounds;
    /* Only a bound keeps a huge request from being served, page by page. */
    bool modest = total_bytes(&state->best->draft) < state->safe_bytes;
    if (now->card_bytes && modest)
        try_bounds(state, (rig_bounds){now->limit_bytes, RIG_UNLIMITED});
    if (now->limit_bytes != RIG_UNLIMITED && (now->card_bytes || modest))
        try_bounds(state, (rig_bounds){RIG_UNLIMITED, now->capacity_bytes, now->card_bytes});
    while (now->limit_bytes != RIG_UNLIMITED && half_in_mib(now->limit_bytes) &&
           try_bounds(state, (rig_bounds){half_in_mib(now->limit_bytes), now->capacity_bytes,
                                          now->card_bytes}))
        continue;
    while (now->card_bytes && half_in_mib(now->capacity_bytes) &&
           try_bounds(state, (rig_bounds){now->limit_bytes, half_in_mib(now->capacity_bytes),
                                          half_in_mib(now->capacity_bytes)}))
        continue;
}

static void do_without_threads(shrinker *state) {
    rig_case candidate;
    if (state->best->trial.threaded && propose(state, &candidate)) {
        candidate.trial.threaded = false;
        offer(state, &candidate);
    }
}

static void shrink_fully(shrinker *state) {
    const rig_draft *draft = &state->best->draft;
    do_without_threads(state);
    do {
        state->improved = false;
        for (size_t length = draft->count / 2; length > 1; length = MIN(length, draft->count) / 2)
            drop_runs(state, length);
        drop_runs(state, 1);
        simplify_bounds(state);
        if (!state->improved)
            fuse_neighbours(state);
        simplify_all(state, !state->improved);
        if (!state->improved && draft->count <= LONGEST_FOR_PAIRS)
            drop_pairs(state);
    } while (state->improved);
}

/* Gives the case the finding that its replay command will show, if there is one. */
static bool confirm(rig_case *failing, double hang_seconds, GError **error) {
    g_autoptr(rig_trace) trace = rig_draft_seal(&failing->draft, error);
    rig_trial trial = failing->trial;
    trial.job.trace = trace;
    rig_finding finding;
    if (!trace || !rig_check_trial(&trial, hang_seconds, true, &finding, error))
        return false;
    rig_draft_renumber(&failing->draft, trace);
    failing->repeats = finding.kind != RIG_FOUND_NOTHING;
    if (failing->repeats)
        failing->finding = finding;
    return true;
}

bool rig_shrink(rig_case *failing, double hang_seconds, GError **error) {
    if (failing->finding.event != RIG_NO_EVENT)
        failing->draft.count = failing->finding.event + 1;
    rig_case small;
    if (!copy_case(failing, &small))
        return rig_no_memory(error);
    shrinker state = {&small, hang_seconds, MAX(small.trial.job.bounds.card_bytes, RIG_GIB),
                      rig_now_ns()};
    shrink_fully(&state);
    if (!state.error && confirm(&small, hang_seconds, &state.error) && small.repeats) {
        rig_draft_clear(&failing->draft);
        *failing = small;
        return true;
    }
    rig_draft_clear(&small.draft);
    if (!state.error)
        return confirm(failing, hang_seconds, error);
    g_propagate_error(error, state.error);
    return false;
}
