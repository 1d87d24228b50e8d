#include "analysis/diagnose/growth.h"

/* More blocks than this, after a single collection, are a pile that is building again. */
enum { FEW_BLOCKS = 2 };
enum { MIN_SWELLING_STEPS = 8, WARM_UP_STEPS = 2 };
/* Adam with amsgrad keeps this many tensors for each parameter. */
enum { STATES_PER_PARAMETER = 3 };

/* A figure that is read at each mark. A rise is a reading above all before it. */
typedef struct {
    uint64_t now, high, deepest_fall;
    uint64_t at_first_rise, halfway; /* Halfway from the first rise to the last mark. */
    uint32_t rises, first_rise, last_rise, longest_wait;
} series;

/* Blocks of earlier steps that are freed with no request in between. */
typedef struct {
    size_t after_event;
    uint32_t oldest, youngest;
    uint64_t bytes, blocks;
} batch;

typedef struct {
    series blocks, bytes;
    bool touched; /* Since the last mark. */
    uint64_t largest_request, requested_bytes;
    uint32_t record_step, record_steps; /* Steps in which it made its largest request so far. */
    batch batch, largest_batch;
    uint32_t collections;
} source;

typedef struct {
    uint32_t stack, step; /* The step is the number of marks before the block's birth. */
    uint64_t bytes;       /* 0 once it is freed. */
} birth;

typedef struct {
    const rig_trace *trace;
    uint32_t step, last_step;
    size_t last_request;
    source *sources;
    birth *births; /* By slot. */
    uint32_t *touched;
    size_t touched_count;
    /* Frees, in the loop's second half, of blocks that are older than the loop. */
    uint64_t drained_bytes;
    uint32_t drain_step, drain_steps;
} census;

static void read_series(series *figure, uint32_t step, uint32_t warm_up, uint32_t last_step) {
    if (figure->now <= figure->high || step <= warm_up) {
        figure->high = MAX(figure->high, figure->now);
        figure->deepest_fall = MAX(figure->deepest_fall, figure->high - figure->now);
        return;
    }
    figure->high = figure->now;
    if (figure->rises++) {
        figure->longest_wait = MAX(figure->longest_wait, step - figure->last_rise);
    } else {
        figure->first_rise = step;
        figure->at_first_rise = figure->now;
    }
    figure->last_rise = step;
    if (step - figure->first_rise <= (last_step - figure->first_rise) / 2)
        figure->halfway = figure->now;
}

/* The first rise is left out of every measure, as it holds whatever is made on first use. */
static bool keeps_rising(const series *figure, uint32_t last_step) {
    if (figure->rises < 2)
        return false;
    uint64_t gain = figure->high - figure->at_first_rise;
    uint64_t late_gain = figure->high - figure->halfway;
    bool outgrows_its_swings = gain >= 3 * figure->deepest_fall;
    bool has_not_stopped =
        last_step - figure->last_rise <= 2 * (uint64_t)(figure->longest_wait - 1) + last_step / 20;
    bool has_not_slowed = late_gain && (double)late_gain >= 0.3 * (double)gain;
    return outgrows_its_swings && has_not_stopped && has_not_slowed;
}

static source *touch(census *state, uint32_t stack) {
    source *from = &state->sources[stack];
    if (!from->touched)
        state->touched[state->touched_count++] = stack;
    from->touched = true;
    return from;
}

/* What has no stack is mixed with all that is made on first use, so it gets time to settle. */
static void pass_mark(census *state) {
    while (state->touched_count) {
        uint32_t stack = state->touched[--state->touched_count];
        uint32_t warm_up = stack == RIG_NO_STACK ? MIN(WARM_UP_STEPS, state->last_step / 8) : 0;
        source *from = &state->sources[stack];
        read_series(&from->blocks, state->step, warm_up, state->last_step);
        read_series(&from->bytes, state->step, warm_up, state->last_step);
        from->touched = false;
    }
    state->step++;
}

static void note_request(census *state, size_t index) {
    const rig_event *event = &state->trace->events.items[index];
    uint32_t stack = rig_trace_stack(state->trace, index);
    source *from = touch(state, stack);
    state->births[event->slot] = (birth){stack, state->step, event->bytes};
    state->last_request = index;
    from->blocks.now++;
    from->bytes.now += event->bytes;
    from->requested_bytes += state->step ? event->bytes : 0;
    if (event->bytes > from->largest_request) {
        from->largest_request = event->bytes;
        from->record_steps += from->record_step != state->step;
        from->record_step = state->step;
    }
}

/* A collection frees blocks of three steps or more; of five, where all sources are mixed. */
static bool is_collection(const batch *freed, uint32_t stack) {
    uint32_t span = freed->youngest - freed->oldest;
    return span >= (stack == RIG_NO_STACK ? 4 : 2) && 2 * freed->blocks > span;
}

static void note_free(census *state, birth *born) {
    source *from = touch(state, born->stack);
    from->blocks.now--;
    from->bytes.now -= born->bytes;
    if (born->step == 0 && state->step > state->last_step / 2 && state->step <= state->last_step) {
        state->drained_bytes += born->bytes;
        state->drain_steps += state->drain_step != state->step;
        state->drain_step = state->step;
    }
    if (born->step && state->step > born->step) {
        batch *freed = &from->batch;
        if (freed->after_event != state->last_request || !freed->blocks)
            *freed = (batch){state->last_request, born->step, born->step};
        bool counted = is_collection(freed, born->stack);
        freed->oldest = MIN(freed->oldest, born->step);
        freed->youngest = MAX(freed->youngest, born->step);
        freed->bytes += born->bytes;
        freed->blocks++;
        from->collections += is_collection(freed, born->stack) && !counted;
        if (is_collection(freed, born->stack) && freed->bytes > from->largest_batch.bytes)
            from->largest_batch = *freed;
    }
    born->bytes = 0;
}

static void take_census(census *state, const rig_loop *loop) {
    const rig_trace *trace = state->trace;
    for (size_t i = 0;; i++) {
        if (state->step < loop->marks.count && loop->marks.items[state->step] == i)
            pass_mark(state);
        if (i == loop->horizon)
            return;
        const rig_event *event = &trace->events.items[i];
        if (event->kind == RIG_EVENT_ALLOC)
            note_request(state, i);
        else if (event->kind == RIG_EVENT_FREE || event->kind == RIG_EVENT_FREE_LATE)
            note_free(state, &state->births[event->slot]);
    }
}

static rig_growth classify(const source *from, uint32_t last_step) {
    const series *blocks = &from->blocks;
    const series *bytes = &from->bytes;
    if (keeps_rising(blocks, last_step) && 2 * blocks->now > blocks->high)
        return (rig_growth){RIG_PILES_UP, blocks->rises};
    if (from->collections > 1 || (from->collections == 1 && blocks->now > FEW_BLOCKS))
        return (rig_growth){RIG_COLLECTED, from->collections, from->largest_batch.bytes,
                            from->largest_batch.blocks};
    if (bytes->rises >= MIN_SWELLING_STEPS && !bytes->deepest_fall &&
        keeps_rising(bytes, last_step) && 2 * bytes->rises > last_step - bytes->first_rise) {
        double gain = (double)(bytes->high - bytes->at_first_rise);
        return (rig_growth){RIG_SWELLS, bytes->rises, bytes->now, blocks->now,
                            gain / (bytes->last_rise - bytes->first_rise)};
    }
    return (rig_growth){RIG_STEADY};
}

/* Weighs the blocks that are left. The first step and the last may hold others than leaked ones, so
 * they are left out of the rate where there are steps to spare. */
static void weigh_piles(const census *state, rig_growth *growths) {
    for (size_t slot = 0; slot < state->trace->summary.slots; slot++) {
        const birth *born = &state->births[slot];
        rig_growth *growth = &growths[born->stack];
        const series *blocks = &state->sources[born->stack].blocks;
        if (!born->bytes || growth->trend != RIG_PILES_UP || born->step + 1 < blocks->first_rise ||
            (born->step < blocks->first_rise && !born->stack))
            continue;
        growth->bytes += born->bytes;
        growth->blocks++;
        uint32_t spare = blocks->rises > 3;
        uint32_t first = blocks->first_rise + spare;
        uint32_t last = state->last_step - spare;
        if (first <= born->step && born->step <= last)
            growth->bytes_per_step += (double)born->bytes / (last - first + 1);
    }
    /* What has no stack is mixed with the live tensors of the last step. */
    rig_growth *mixed = &growths[RIG_NO_STACK];
    uint32_t steps = state->step - state->sources[RIG_NO_STACK].blocks.first_rise + 1;
    if (mixed->trend == RIG_PILES_UP)
        mixed->bytes = (uint64_t)MIN((double)mixed->bytes, mixed->bytes_per_step * steps);
}

/* A full buffer swaps old blocks for new ones. If the old ones have another stack, or none because
 * they are older than the history, the new ones seem to pile up. */
static void excuse_turnover(const census *state, rig_growth *growths) {
    uint32_t late_steps = state->last_step - state->last_step / 2;
    double drain_per_step = (double)state->drained_bytes / late_steps;
    double unclaimed = 1.5 * drain_per_step;
    for (uint32_t stack = 1; stack < rig_stacks_count(state->trace->stacks); stack++) {
        rig_growth *growth = &growths[stack];
        if (growth->trend == RIG_PILES_UP && 3 * state->drain_steps >= growth->rises &&
            growth->bytes_per_step <= unclaimed && growth->bytes_per_step >= drain_per_step / 20) {
            unclaimed -= growth->bytes_per_step;
            *growth = (rig_growth){RIG_STEADY};
        }
    }
}

/* An optimizer makes a parameter's state when it first gets a gradient, which for a rare expert or
 * an unfrozen layer is late. There is only so much state to make. */
static void excuse_lazy_state(const census *state, rig_sites *sites, rig_growth *growths) {
    uint32_t count = rig_stacks_count(state->trace->stacks);
    uint64_t state_bytes = 0;
    uint64_t other_bytes = 0;
    for (uint32_t stack = 0; stack < count; stack++) {
        bool is_state = rig_stack_context(sites, stack) & RIG_IN_OPTIMIZER;
        *(is_state ? &state_bytes : &other_bytes) += state->sources[stack].bytes.now;
    }
    for (uint32_t stack = 0; state_bytes / STATES_PER_PARAMETER <= other_bytes && stack < count;
         stack++) {
        if (growths[stack].trend == RIG_PILES_UP &&
            rig_stack_context(sites, stack) & RIG_IN_OPTIMIZER)
            growths[stack] = (rig_growth){RIG_STEADY};
    }
}

/* A tensor that swells is a leak only if steady work feeds it. Where temporaries grow too, it is
 * the batch or the sequence that grows; inside a model, it is a key-value cache. */
static void excuse_swelling(const census *state, rig_sites *sites, rig_growth *growths) {
    uint32_t count = rig_stacks_count(state->trace->stacks);
    bool work_grows = false;
    double fed_bytes = 0;
    for (uint32_t stack = 0; stack < count; stack++) {
        const source *from = &state->sources[stack];
        if (growths[stack].trend == RIG_SWELLS)
            continue;
        work_grows |= 3 * (uint64_t)from->record_steps > 2 * (uint64_t)state->last_step;
        fed_bytes += (double)from->requested_bytes / state->last_step;
    }
    for (uint32_t stack = 0; stack < count; stack++) {
        rig_growth *growth = &growths[stack];
        if (growth->trend != RIG_SWELLS)
            continue;
        if (rig_site_of_stack(sites, stack) == RIG_SITE_NONE)
            growth->trend = RIG_SWELLS_UNSEEN;
        else if (work_grows || growth->bytes_per_step > 1.25 * fed_bytes ||
                 rig_site_of_stack(sites, stack) < 0 || rig_stack_context(sites, stack))
            *growth = (rig_growth){RIG_STEADY};
    }
}

rig_growth *rig_measure_growth(const rig_trace *trace, rig_sites *sites, const rig_loop *loop,
                               GError **error) {
    uint32_t count = rig_stacks_count(trace->stacks);
    g_autofree source *sources = g_try_new0(source, count);
    g_autofree birth *births = g_try_new0(birth, (size_t)trace->summary.slots + 1);
    g_autofree uint32_t *touched = g_try_new(uint32_t, count);
    g_autofree rig_growth *growths = g_try_new0(rig_growth, count);
    if (!sources || !births || !touched || !growths) {
        rig_no_memory(error);
        return NULL;
    }
    census state = {trace, .last_step = (uint32_t)loop->marks.count - 1, .sources = sources,
                    .births = births, .touched = touched};
    take_census(&state, loop);
    for (uint32_t stack = 0; stack < count; stack++)
        growths[stack] = classify(&sources[stack], state.last_step);
    weigh_piles(&state, growths);
    excuse_lazy_state(&state, sites, growths);
    excuse_turnover(&state, growths);
    excuse_swelling(&state, sites, growths);
    return g_steal_pointer(&growths);
}
