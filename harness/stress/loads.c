#include "stress/loads.h"

typedef enum { STEADY, RAMP, SAWTOOTH, RECORDED } shape;

/* Each of the odds is "one in so many", or 0 for never. */
struct rig_load {
    const char *name;
    shape shape;
    unsigned boundary_odds, zero_odds, huge_odds, late_odds, flush_odds;
    unsigned most_streams, pools;
    bool aligned, overfills, threads;
    bool crowded; /* Even a short trace has many blocks live, of few sizes. */
};

static const rig_load loads[RIG_LOADS] = {
    {"boundaries", STEADY, .boundary_odds = 1, .zero_odds = 32, .huge_odds = 64, .aligned = true},
    {"lifetimes", STEADY, .boundary_odds = 16},
    {"ramps", RAMP},
    {"sawtooth", SAWTOOTH, .boundary_odds = 8},
    {"streams", STEADY, .boundary_odds = 8, .zero_odds = 256, .late_odds = 4, .most_streams = 64},
    {"flushes", SAWTOOTH, .boundary_odds = 8, .late_odds = 8, .flush_odds = 16, .most_streams = 4,
     .pools = 3},
    {"cap", STEADY, .boundary_odds = 8, .zero_odds = 256, .late_odds = 8, .flush_odds = 256,
     .most_streams = 2, .overfills = true},
    {"threads", STEADY, .boundary_odds = 8, .late_odds = 64, .flush_odds = 1024, .most_streams = 4,
     .threads = true},
    {"recordings", RECORDED},
};

/* Dense in what decides between equal blocks, and in what happens under pressure. */
static const rig_load comparisons[] = {
    {"ties", STEADY, .boundary_odds = 2, .zero_odds = 256, .flush_odds = 128, .crowded = true},
    {"streams", STEADY, .boundary_odds = 4, .late_odds = 4, .flush_odds = 64, .most_streams = 4,
     .crowded = true},
    {"pools", SAWTOOTH, .boundary_odds = 4, .late_odds = 8, .flush_odds = 8, .most_streams = 3,
     .pools = 3, .crowded = true},
    {"cap", STEADY, .boundary_odds = 4, .late_odds = 8, .flush_odds = 256, .most_streams = 2,
     .overfills = true},
    {"capped pools", STEADY, .boundary_odds = 4, .late_odds = 8, .flush_odds = 32,
     .most_streams = 2, .pools = 2, .overfills = true},
    {"ramps", RAMP, .crowded = true},
    {"recordings", RECORDED},
};

enum { RECENT = 16, LONGEST_QUEUE = 32, SMALL_BITS = 16, RETIRE_ODDS = 8 };

typedef struct {
    uint64_t bytes;
    uint32_t block;
    uint16_t thread;
} live_block;

typedef struct {
    const rig_load *load;
    const rig_load_order *order;
    rig_dice dice;
    rig_draft *draft;

    /* Drawn once, so that each trace has a character of its own. */
    unsigned least_bits, most_bits, streams;
    uint64_t most_live, budget_bytes, flush_odds, huge_odds, late_odds, crossing_odds;

    RIG_ARRAY(live_block) live; /* Roughly oldest first. */
    uint64_t live_bytes, ramp_bytes;
    uint64_t recent[RECENT];
    uint32_t waiting[LONGEST_QUEUE];
    unsigned waiting_count;
    uint32_t blocks;
    bool draining;
} generator;

const rig_load *rig_load_of_case(uint64_t number) {
    return &loads[number % RIG_LOADS];
}

const rig_load *rig_load_of_comparison(uint64_t number) {
    return &comparisons[number % G_N_ELEMENTS(comparisons)];
}

const char *rig_load_name(const rig_load *load) {
    return load->name;
}

bool rig_load_overfills(const rig_load *load) {
    return load->overfills;
}

bool rig_load_has_threads(const rig_load *load) {
    return load->threads;
}

static uint64_t nudge(rig_dice *dice, uint64_t bytes) {
    static const int64_t nudges[] = {0, 0, 0, 1, -1, 1, -1, 8, -8, 256, -256, 511, 512, -512, 513};
    int64_t nudged = (int64_t)bytes + nudges[rig_dice_below(dice, G_N_ELEMENTS(nudges))];
    return nudged > 0 ? (uint64_t)nudged : bytes;
}

uint64_t rig_boundary_size(rig_dice *dice, unsigned bits) {
    /* Powers of two, and the steps between them that size classes use: 10 MiB is one. */
    uint64_t sixteenths = rig_dice_roll(dice) & 1 ? 16 : 16 + rig_dice_below(dice, 16);
    return nudge(dice, bits < 4 ? sixteenths >> (4 - bits) : sixteenths << (bits - 4));
}

static uint64_t huge_size(rig_dice *dice) {
    static const unsigned bits[] = {31, 32, 32, 33, 48, 53};
    return nudge(dice, UINT64_C(1) << bits[rig_dice_below(dice, G_N_ELEMENTS(bits))]);
}

static uint64_t next_on_ramp(generator *g) {
    if (g->ramp_bytes == 0 || g->ramp_bytes >> g->most_bits > 1)
        g->ramp_bytes = UINT64_C(1) << g->least_bits;
    g->ramp_bytes += 1 + rig_dice_below(&g->dice, g->ramp_bytes / 4);
    return g->ramp_bytes;
}

static uint64_t ordinary_size(generator *g) {
    rig_dice *dice = &g->dice;
    if (g->load->shape == RAMP)
        return next_on_ramp(g);
    unsigned bits = rig_dice_between(dice, g->least_bits, g->most_bits);
    if (rig_dice_one_in(dice, g->load->boundary_odds))
        return rig_boundary_size(dice, bits);
    /* The holes that frees have just left: filled exactly, nearly, or two at once. */
    uint64_t roll = rig_dice_roll(dice);
    uint64_t hole = g->recent[roll % RECENT];
    switch (hole ? roll >> 61 : 7) {
    case 0:
    case 1:
    case 2:
        return hole;
    case 3:
        return nudge(dice, roll & RECENT ? hole : hole + g->recent[(roll + 1) % RECENT]);
    default:
        return (UINT64_C(1) << bits) + rig_dice_below(dice, UINT64_C(1) << bits);
    }
}

static void add(generator *g, rig_step step) {
    g->draft->items[g->draft->count++] = step;
}

static uint16_t pick(generator *g, unsigned count) {
    return count > 1 ? (uint16_t)rig_dice_below(&g->dice, count) : 0;
}

static uint16_t pick_thread(generator *g) {
    return pick(g, g->load->threads ? g->order->threads : 1);
}

static void allocate(generator *g) {
    const rig_load *load = g->load;
    rig_step step = {.kind = RIG_EVENT_ALLOC, .block = g->blocks++};
    step.stream = pick(g, g->streams);
    step.thread = pick_thread(g);
    step.pool = (uint8_t)pick(g, load->pools);
    if (load->aligned && rig_dice_one_in(&g->dice, 4))
        step.alignment_bits = (uint8_t)rig_dice_between(&g->dice, 1, 22);
    if (rig_dice_one_in(&g->dice, g->huge_odds)) {
        step.bytes = huge_size(&g->dice);
    } else if (!rig_dice_one_in(&g->dice, load->zero_odds)) {
        uint64_t bytes = ordinary_size(g);
        step.bytes = bytes > g->order->largest_bytes ? bytes / 2 : bytes;
    }
    add(g, step);
    g->live.items[g->live.count++] = (live_block){step.bytes, step.block, step.thread};
    g->live_bytes += step.bytes;
}

static void complete(generator *g) {
    unsigned place = rig_dice_one_in(&g->dice, 4) ? pick(g, g->waiting_count) : 0;
    add(g, (rig_step){.kind = RIG_EVENT_COMPLETE, .block = g->waiting[place]});
    memmove(g->waiting + place, g->waiting + place + 1,
            (--g->waiting_count - place) * sizeof *g->waiting);
}

/* Most blocks die young, and a few outlive the rest. A huge one goes at once. */
static size_t pick_victim(generator *g) {
    size_t count = g->live.count;
    if (g->live.items[count - 1].bytes > g->budget_bytes)
        return count - 1;
    size_t among = rig_dice_roll(&g->dice) & 1 ? count : MIN(count, 4);
    return count - 1 - rig_dice_below(&g->dice, among);
}

static void free_one(generator *g) {
    live_block *place = &g->live.items[pick_victim(g)];
    live_block victim = *place;
    *place = g->live.items[--g->live.count];
    g->live_bytes -= victim.bytes;
    if (victim.bytes <= g->order->largest_bytes)
        g->recent[victim.block % RECENT] = victim.bytes;

    rig_step step = {.kind = RIG_EVENT_FREE, .block = victim.block, .thread = victim.thread};
    if (rig_dice_one_in(&g->dice, g->crossing_odds))
        step.thread = pick_thread(g);
    if (g->waiting_count < LONGEST_QUEUE && rig_dice_one_in(&g->dice, g->late_odds)) {
        step.kind = RIG_EVENT_FREE_LATE;
        step.stream = pick(g, g->streams + 1);
        g->waiting[g->waiting_count++] = victim.block;
    }
    add(g, step);
}

static bool wants_to_allocate(generator *g) {
    bool full = g->live.count >= g->most_live || g->live_bytes > g->budget_bytes;
    if (g->live.count == 0 || full) {
        g->draining = full;
        return !full;
    }
    if (g->load->shape == SAWTOOTH)
        return !g->draining;
    return rig_dice_below(&g->dice, 16) < 9;
}

static void flush_or_retire(generator *g) {
    rig_step step = {.kind = RIG_EVENT_FLUSH, .thread = pick_thread(g)};
    if (g->load->pools && rig_dice_one_in(&g->dice, RETIRE_ODDS))
        step = (rig_step){.kind = RIG_EVENT_RETIRE_POOL, .pool = (uint8_t)pick(g, g->load->pools)};
    add(g, step);
}

static unsigned bits_of(uint64_t number) {
    return g_bit_storage(number) - 1;
}

static void draw_character(generator *g) {
    const rig_load *load = g->load;
    const rig_load_order *order = g->order;
    rig_dice *dice = &g->dice;
    unsigned top_bits = bits_of(order->largest_bytes);
    unsigned below_top = rig_dice_between(dice, 0, load->overfills ? 3 : 12);
    g->most_bits = top_bits - MIN(top_bits, load->huge_odds ? 0 : below_top);
    g->least_bits = load->huge_odds ? 0 : rig_dice_between(dice, 0, g->most_bits);
    g->streams = load->most_streams ? rig_dice_between(dice, 1, load->most_streams) : 1;
    g->most_live = UINT64_C(4) << rig_dice_between(dice, 0, bits_of(order->events / 64 + 1));
    if (load->crowded) {
        g->most_live = UINT64_C(8) << rig_dice_below(dice, 3);
        g->least_bits = MAX(g->least_bits, g->most_bits - MIN(g->most_bits, 6));
    }
    if (load->overfills)
        g->most_live = order->events;
    g->budget_bytes = load->overfills ? order->room_bytes : MIN(order->room_bytes / 8, RIG_GIB);
    /* A long trace gets as many of the costly events as a short one, not more. */
    uint64_t thinning = 1 + order->events / 1024;
    g->flush_odds = load->flush_odds * thinning;
    g->huge_odds = order->huge ? load->huge_odds * thinning : 0;
    g->late_odds = load->late_odds;
    g->crossing_odds = load->threads ? 8 : 0;
    /* Threads overlap most when they seldom wait for each other, or for the driver. */
    if (load->threads && rig_dice_below(dice, 3)) {
        g->most_bits = MIN(g->most_bits, SMALL_BITS);
        g->least_bits = MIN(g->least_bits, g->most_bits / 2);
        g->crossing_odds = 1024;
        g->late_odds = 0;
    }
}

bool rig_load_generate(const rig_load *load, const rig_load_order *order, rig_dice *dice,
                       rig_draft *draft) {
    if (load->shape == RECORDED)
        return rig_mutate_recording(order, dice, draft);
    generator g = {load, order, {rig_dice_roll(dice)}, draft};
    draw_character(&g);
    if (!rig_array_reserve(draft, order->events) || !rig_array_reserve(&g.live, g.most_live))
        return false;
    for (size_t i = 0; i < order->events; i++) {
        if (g.waiting_count && rig_dice_below(&g.dice, 2 * LONGEST_QUEUE) < g.waiting_count)
            complete(&g);
        else if (rig_dice_one_in(&g.dice, g.flush_odds))
            flush_or_retire(&g);
        else if (wants_to_allocate(&g))
            allocate(&g);
        else
            free_one(&g);
    }
    rig_array_clear(&g.live);
    return true;
}
