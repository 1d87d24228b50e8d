#include "replay/lanes.h"

/* Cells go to a lane in batches, so that lanes do not share cache lines. */
enum { BATCH_CELLS = 16, ROUND_EVENTS = 1 << 18 };

typedef struct {
    uint32_t cell, lane; /* The lane that allocated it. */
    uint64_t ticket;
} holder;

typedef struct {
    RIG_ARRAY(uint32_t) free_cells;
    size_t dealt_before_round;
} hand;

typedef struct {
    rig_lanes *lanes;
    hand *hands;               /* By lane. */
    holder *holders;           /* By slot. */
    RIG_ARRAY(holder) strayed; /* Freed by another lane in this round. */
} dealer;

static bool take_cell(dealer *deal, uint32_t lane, uint32_t *cell) {
    hand *own = &deal->hands[lane];
    if (own->free_cells.count == 0) {
        if (!rig_array_reserve(&own->free_cells, BATCH_CELLS))
            return false;
        deal->lanes->cell_count += BATCH_CELLS;
        for (uint32_t i = 1; i <= BATCH_CELLS; i++)
            own->free_cells.items[own->free_cells.count++] = deal->lanes->cell_count - i;
    }
    *cell = own->free_cells.items[--own->free_cells.count];
    return true;
}

static bool deal_event(dealer *deal, rig_event event, uint32_t lane) {
    holder *held = &deal->holders[event.slot];
    bool noted = true;
    if (event.kind == RIG_EVENT_ALLOC) {
        held->lane = lane;
        held->ticket = deal->lanes->lanes[lane].count + 1;
        noted = take_cell(deal, lane, &held->cell);
    } else if (rig_event_has_slot(event.kind)) {
        event.kind = RIG_EVENT_FREE;
        event.bytes = held->ticket;
        noted = held->lane == lane ? rig_array_push(&deal->hands[lane].free_cells, held->cell)
                                   : rig_array_push(&deal->strayed, *held);
    }
    event.slot = held->cell;
    return noted && rig_array_push(&deal->lanes->lanes[lane], event);
}

static bool end_round(dealer *deal, size_t end) {
    rig_lanes *lanes = deal->lanes;
    while (deal->strayed.count) {
        holder back = deal->strayed.items[--deal->strayed.count];
        if (!rig_array_push(&deal->hands[back.lane].free_cells, back.cell))
            return false;
    }
    for (uint32_t lane = 0; lane < lanes->lane_count; lane++) {
        size_t dealt = lanes->lanes[lane].count;
        if (dealt > deal->hands[lane].dealt_before_round &&
            !rig_array_push(&lanes->turns, (rig_turn){lane, (uint32_t)dealt}))
            return false;
        deal->hands[lane].dealt_before_round = dealt;
    }
    return rig_array_push(&lanes->rounds, (rig_round){(uint32_t)end, (uint32_t)lanes->turns.count});
}

static bool tidies(const rig_event *event) {
    return event->kind == RIG_EVENT_FLUSH || event->kind == RIG_EVENT_RETIRE_POOL;
}

static bool must_end_round(const rig_trace *trace, size_t event) {
    const rig_event *events = trace->events.items;
    return event == trace->summary.peak_event || event + 1 == trace->events.count ||
           tidies(&events[event]) || tidies(&events[event + 1]);
}

static bool deal_trace(dealer *deal, const rig_trace *trace, uint64_t round_bytes) {
    uint64_t bytes = 0;
    size_t start = 0;
    for (size_t i = 0; i < trace->events.count; i++) {
        const rig_event *event = &trace->events.items[i];
        if (rig_lanes_take(event->kind) &&
            !deal_event(deal, *event, rig_lane_of(deal->lanes, trace, event)))
            return false;
        bytes += event->kind == RIG_EVENT_ALLOC ? event->bytes : 0;
        if (bytes < round_bytes && i - start < ROUND_EVENTS && !must_end_round(trace, i))
            continue;
        if (!end_round(deal, i + 1))
            return false;
        bytes = 0;
        start = i;
    }
    return true;
}

bool rig_lanes_deal(rig_lanes *lanes, const rig_trace *trace, uint32_t lane_count,
                    uint64_t round_bytes) {
    *lanes = (rig_lanes){g_new0(rig_lane, lane_count), lane_count};
    g_autofree hand *hands = g_new0(hand, lane_count);
    g_autofree holder *holders = g_try_new0(holder, (size_t)trace->summary.slots + 1);
    dealer deal = {lanes, hands, holders};
    bool dealt = holders && deal_trace(&deal, trace, round_bytes);
    for (uint32_t lane = 0; lane < lane_count; lane++)
        rig_array_clear(&hands[lane].free_cells);
    rig_array_clear(&deal.strayed);
    return dealt;
}

void rig_lanes_clear(rig_lanes *lanes) {
    for (uint32_t lane = 0; lane < lanes->lane_count; lane++)
        rig_array_clear(&lanes->lanes[lane]);
    g_clear_pointer(&lanes->lanes, g_free);
    rig_array_clear(&lanes->turns);
    rig_array_clear(&lanes->rounds);
}
