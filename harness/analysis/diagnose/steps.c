/* Where a trace has no marks, every kind of request votes for the number of rounds that it shows,
 * and one kind of the winning number marks the steps. The hard part is to reject what only looks
 * like steps: the layers of one forward pass, the parameters of a model, a data set being loaded.
 */
#include "analysis/diagnose/steps.h"

#include "analysis/diagnose/rhythm.h"

#include <math.h>

/* Chance does not make this many rounds. A loop after the main one needs them. */
enum { MANY_ROUNDS = 8 };
/* A pass of a model makes at most about this many requests for each block that was there before. */
enum { REQUESTS_PER_BLOCK = 4 };
enum { MAX_FOLD = 16, FOLD_SAMPLE = 1024 };

typedef struct {
    const rig_trace *trace;
    rig_sites *sites;
    rig_requests requests;
    bool after_steps; /* The main loop is known, so the history is more than one pass. */
} search;

typedef struct {
    rig_rhythm rhythm;
    double weight;
} vote;

static uint32_t period(const rig_rhythm *rhythm) {
    return (rhythm->last - rhythm->first) / (rhythm->rounds - 1);
}

/* The share that the loop takes of the requests from `begin` on. */
static double coverage(const search *state, const rig_rhythm *rhythm, size_t begin) {
    if (rhythm->rounds < RIG_MIN_ROUNDS)
        return 0;
    double span = rhythm->last - rhythm->first + period(rhythm);
    return MIN(1, span / (double)(state->requests.events.count - begin));
}

/* Says whether little comes after the loop's last round. */
static bool runs_to_the_end(const search *state, const rig_rhythm *rhythm) {
    size_t rest = state->requests.events.count - rhythm->last;
    return rest <= MAX(3 * (size_t)period(rhythm), (rhythm->last - rhythm->first) / 20);
}

static int by_rounds_then_weight(const void *a, const void *b) {
    const vote *x = a;
    const vote *y = b;
    int order = rig_compare(x->rhythm.rounds, y->rhythm.rounds);
    order = order ? order : rig_compare(y->weight, x->weight);
    return order ? order : rig_compare(x->rhythm.first, y->rhythm.first);
}

static rig_rhythm elect(GArray *votes) {
    g_array_sort(votes, by_rounds_then_weight);
    const vote *all = (const vote *)votes->data;
    vote winner = {0};
    for (size_t first = 0, end = 0; first < votes->len; first = end) {
        double weight = 0;
        for (; end < votes->len && all[end].rhythm.rounds == all[first].rhythm.rounds; end++)
            weight += all[end].weight;
        if (weight > winner.weight)
            winner = (vote){all[first].rhythm, weight};
    }
    return winner.rhythm;
}

/* Considers the kinds that are new from `begin` on. Requests inside a model recur with each layer,
 * so they count only where those outside it say little, and then the rarest is the best. */
static rig_rhythm propose(const search *state, size_t begin, bool back_to_back) {
    const rig_requests *requests = &state->requests;
    g_autoptr(GArray) votes = g_array_new(false, false, sizeof(vote));
    vote inner = {0};
    for (uint32_t kind = 1; kind + 1 < requests->starts.count; kind++) {
        size_t count = 0;
        const uint32_t *positions = rig_positions_of(requests, kind, &count);
        if (count < RIG_MIN_ROUNDS || positions[0] < begin)
            continue;
        rig_rhythm rhythm = rig_rhythm_of(requests, kind, back_to_back);
        if (rhythm.rounds < RIG_MIN_ROUNDS)
            continue;
        double trust = coverage(state, &rhythm, begin) * (0.5 + rhythm.regularity) *
                       rhythm.wholeness * rhythm.wholeness;
        double weight = trust * trust * trust;
        if (!requests->by_stack || !rig_stack_context(state->sites, kind))
            g_array_append_val(votes, ((vote){rhythm, weight * g_bit_storage(rhythm.rounds)}));
        else if (weight / sqrt(rhythm.rounds) > inner.weight)
            inner = (vote){rhythm, weight / sqrt(rhythm.rounds)};
    }
    rig_rhythm outer = elect(votes);
    return 2 * coverage(state, &outer, begin) >= coverage(state, &inner.rhythm, begin)
               ? outer
               : inner.rhythm;
}

/* Moves inwards to a stack's next Python frame. Native frames are passed over, as the way that they
 * are mixed in differs from one stack to the next. Returns RIG_ABSENT at the end. */
static uint32_t next_call(const search *state, const uint32_t *frames, size_t *depth) {
    while (*depth) {
        if (rig_frame_is_python(state->sites, frames[--*depth]))
            return frames[*depth];
    }
    return RIG_ABSENT;
}

/* Returns how many outer frames two stacks have in common, up to `most`. */
static size_t common_depth(const search *state, uint32_t a, uint32_t b, size_t most) {
    const rig_stacks *stacks = state->trace->stacks;
    size_t a_depth = 0;
    size_t b_depth = 0;
    const uint32_t *a_frames = rig_stacks_get(stacks, a, &a_depth);
    const uint32_t *b_frames = rig_stacks_get(stacks, b, &b_depth);
    size_t same = 0;
    for (; same < most; same++) {
        uint32_t frame = next_call(state, a_frames, &a_depth);
        if (frame == RIG_ABSENT || frame != next_call(state, b_frames, &b_depth))
            break;
    }
    return same;
}

/* Returns how many outer frames all requests of the loop share, and notes the stacks in it. */
static size_t shared_depth(const search *state, const rig_rhythm *rhythm, bool *in_loop) {
    size_t shared = SIZE_MAX;
    in_loop[RIG_NO_STACK] = true;
    for (size_t i = rhythm->first; i < rhythm->last; i++) {
        uint32_t stack = state->requests.kinds.items[i];
        if (!in_loop[stack])
            shared = common_depth(state, rhythm->kind, stack, shared);
        in_loop[stack] = true;
    }
    return shared;
}

/* Says whether the call made from the outer `depth` frames did something once, before the loop. If
 * it had been called again for each round, that would have come again too. */
static bool has_prologue(const search *state, const rig_rhythm *rhythm, size_t depth, bool *seen) {
    for (size_t i = 0; depth && i < rhythm->first; i++) {
        uint32_t stack = state->requests.kinds.items[i];
        if (!seen[stack] && rig_stack_context(state->sites, stack) == RIG_IN_MODEL &&
            common_depth(state, rhythm->kind, stack, depth) == depth)
            return true;
        seen[stack] = true;
    }
    return false;
}

/* Each layer has a parameter, so a loop with more rounds than there were blocks is not layers. */
static bool could_be_layers(const search *state, const rig_rhythm *rhythm) {
    return rhythm->rounds <= state->requests.live.items[rhythm->first];
}

/* A step works on all of a model's blocks, and a layer on a few of them. */
static bool is_as_small_as_layers(const search *state, const rig_rhythm *rhythm) {
    uint64_t blocks = state->requests.live.items[rhythm->first];
    return could_be_layers(state, rhythm) && period(rhythm) < blocks &&
           rhythm->last - rhythm->first < REQUESTS_PER_BLOCK * blocks;
}

static bool is_in_model(const search *state, uint32_t stack) {
    return rig_stack_context(state->sites, stack) & RIG_IN_MODEL;
}

/* Says whether the loop has a stack that is inside a model or, if not `inside`, one outside. */
static bool has_stack(const search *state, const bool *in_loop, bool inside) {
    for (uint32_t stack = 1; stack < rig_stacks_count(state->trace->stacks); stack++) {
        if (in_loop[stack] && is_in_model(state, stack) == inside)
            return true;
    }
    return false;
}

/* Says whether the rounds are a model's layers, or the parameters in one piece of setting up. */
static bool is_part_of_a_step(const search *state, const rig_rhythm *rhythm) {
    const rig_stacks *stacks = state->trace->stacks;
    g_autofree bool *in_loop = g_new0(bool, rig_stacks_count(stacks));
    size_t shared = shared_depth(state, rhythm, in_loop);
    /* The layers of two passes, with a little other work between. */
    if (is_in_model(state, rhythm->kind) && is_as_small_as_layers(state, rhythm) &&
        has_stack(state, in_loop, false))
        return true;
    /* A constructor may run the whole training, and an optimizer the closure that makes a loss. */
    unsigned telling = RIG_IN_MODEL | (has_stack(state, in_loop, true) ? 0 : RIG_IN_SETUP);
    size_t depth = 0;
    const uint32_t *frames = rig_stacks_get(stacks, rhythm->kind, &depth);
    for (size_t outer = 0; outer < shared; outer++) {
        unsigned context = rig_frame_context(state->sites, next_call(state, frames, &depth));
        if (context & telling)
            return context & RIG_IN_SETUP || could_be_layers(state, rhythm) ||
                   has_prologue(state, rhythm, outer, in_loop);
    }
    return false;
}

static bool is_loop_of_steps(const search *state, const rig_rhythm *rhythm, size_t begin) {
    if (rhythm->rounds < RIG_MIN_ROUNDS)
        return false;
    double share = coverage(state, rhythm, begin);
    if (!runs_to_the_end(state, rhythm)) {
        /* One that keeps most of what it makes, and then gives way to other work, was loading. */
        const uint32_t *live = state->requests.live.items;
        if (share < 0.4 ||
            live[rhythm->last] > live[rhythm->first] + (rhythm->last - rhythm->first) / 3)
            return false;
    }
    if (state->requests.by_stack)
        return !is_part_of_a_step(state, rhythm);
    if (!state->after_steps && is_as_small_as_layers(state, rhythm))
        return false;
    /* Sizes say much less than stacks, so the beat must be clear. */
    return rhythm->regularity >= 0.6 &&
           (share >= 0.7 || (share >= 0.3 && !could_be_layers(state, rhythm)));
}

/* The share of the first rounds that are exactly as long as the one `lag` before. */
static double likeness(const rig_loop *loop, size_t lag) {
    const uint32_t *marks = loop->marks.items;
    size_t end = MIN(loop->marks.count - 1, FOLD_SAMPLE);
    size_t alike = 0;
    for (size_t i = lag; i < end; i++)
        alike += marks[i + 1] - marks[i] == marks[i + 1 - lag] - marks[i - lag];
    return (double)alike / (double)(end - lag);
}

/* Every size may come several times in a step. Then the rounds repeat in groups, and a group is a
 * step. */
static void fold_rounds(rig_loop *loop) {
    size_t count = loop->marks.count;
    if (count < 2 * MANY_ROUNDS || likeness(loop, 1) >= 0.7)
        return;
    for (size_t lag = 2; lag <= MIN(MAX_FOLD, count / MANY_ROUNDS); lag++) {
        if (likeness(loop, lag) < 0.95)
            continue;
        loop->marks.count = 0;
        for (size_t i = 0; i < count; i += lag)
            loop->marks.items[loop->marks.count++] = loop->marks.items[i];
        return;
    }
}

static bool mark_rounds(const search *state, const rig_rhythm *rhythm, rig_loop *loop) {
    const rig_requests *requests = &state->requests;
    size_t count = 0;
    const uint32_t *positions = rig_positions_of(requests, rhythm->kind, &count);
    if (!rig_array_reserve(&loop->marks, rhythm->rounds))
        return false;
    for (size_t i = 0; i < count; i += rhythm->stride) {
        if (i == 0 || positions[i] - positions[i - 1] >= rhythm->pause)
            loop->marks.items[loop->marks.count++] = requests->events.items[positions[i]];
    }
    if (!requests->by_stack)
        fold_rounds(loop);
    loop->by_size = !requests->by_stack;
    size_t end = requests->events.count;
    if (runs_to_the_end(state, rhythm))
        end = MIN(end, rhythm->last + period(rhythm));
    loop->horizon = requests->events.items[end - 1] + (size_t)1;
    return true;
}

/* Returns the position after which another loop may begin, or SIZE_MAX if there is no memory. */
static size_t find_main_loop(const search *state, rig_loop *loop) {
    rig_rhythm rhythm = propose(state, 0, false);
    if (is_loop_of_steps(state, &rhythm, 0))
        return mark_rounds(state, &rhythm, loop) ? rhythm.last : SIZE_MAX;
    /* The body of the loop may be one line. */
    rig_rhythm simple = propose(state, 0, true);
    if (is_loop_of_steps(state, &simple, 0) && runs_to_the_end(state, &simple) &&
        coverage(state, &simple, 0) >= 0.5 && simple.regularity >= 0.9)
        return mark_rounds(state, &simple, loop) ? simple.last : SIZE_MAX;
    return rhythm.rounds ? rhythm.last : simple.last;
}

/* Returns the number of requests after the last mark, or SIZE_MAX if there is no memory. */
static size_t take_marks(const rig_trace *trace, rig_loop *loop) {
    if (!rig_array_reserve(&loop->marks, trace->summary.counts[RIG_EVENT_STEP]))
        return SIZE_MAX;
    size_t later_requests = 0;
    for (size_t i = trace->inherited; i < trace->events.count; i++) {
        unsigned kind = trace->events.items[i].kind;
        later_requests += kind == RIG_EVENT_ALLOC || kind == RIG_EVENT_FAILED;
        /* Two marks with no work between them end the same step. */
        if (kind == RIG_EVENT_STEP && later_requests) {
            loop->marks.items[loop->marks.count++] = (uint32_t)i;
            loop->horizon = i;
            later_requests = 0;
        }
    }
    loop->marked = loop->marks.count >= RIG_MIN_ROUNDS;
    if (!loop->marked)
        loop->marks.count = 0;
    return later_requests;
}

static bool find_unmarked(search *state, size_t later_requests, bool sizes_apart, rig_loops *loops,
                          GError **error) {
    rig_requests_clear(&state->requests);
    if (!rig_requests_index(&state->requests, state->trace, state->sites, sizes_apart, error))
        return false;
    size_t begin = loops->main.marked ? state->requests.events.count - later_requests
                                      : find_main_loop(state, &loops->main);
    if (begin == SIZE_MAX)
        return rig_no_memory(error);
    state->after_steps = loops->main.marks.count > 0;
    rig_rhythm rhythm = propose(state, begin, false);
    bool enough = rhythm.rounds >= (state->after_steps ? MANY_ROUNDS : RIG_MIN_ROUNDS);
    if (!enough || !is_loop_of_steps(state, &rhythm, begin) || !runs_to_the_end(state, &rhythm))
        return true;
    return mark_rounds(state, &rhythm, state->after_steps ? &loops->last : &loops->main) ||
           rig_no_memory(error);
}

bool rig_find_loops(const rig_trace *trace, rig_sites *sites, rig_loops *loops, GError **error) {
    size_t later_requests = take_marks(trace, &loops->main);
    if (later_requests == SIZE_MAX)
        return rig_no_memory(error);
    if (trace->summary.allocations == 0 || (loops->main.marked && later_requests < MANY_ROUNDS))
        return true;
    search state = {trace, sites};
    bool found = find_unmarked(&state, later_requests, true, loops, error);
    if (found && !loops->main.marks.count && !state.requests.by_stack && trace->event_stacks.count)
        found = find_unmarked(&state, later_requests, false, loops, error);
    rig_requests_clear(&state.requests);
    return found;
}

void rig_loops_clear(rig_loops *loops) {
    rig_array_clear(&loops->main.marks);
    rig_array_clear(&loops->last.marks);
}
