/* A trace dealt out to threads, in rounds. */
#ifndef ALLOCRIG_REPLAY_LANES_H
#define ALLOCRIG_REPLAY_LANES_H

#include "trace/trace.h"

/* One thread's events. Their slots are cells: unlike a slot, a cell passes to another thread only
 * between rounds, so no allocation ever waits for a free. A COMPLETE has become a FREE. A cell
 * holds many blocks in a round, so a FREE has its block's ticket in place of `bytes`: 1 + the place
 * of the ALLOC in its lane. */
typedef RIG_ARRAY(rig_event) rig_lane;

/* A lane's part in a round: its events before `end`. */
typedef struct {
    uint32_t lane, end;
} rig_turn;

typedef struct {
    uint32_t end_event, end_turn;
} rig_round;

typedef struct {
    rig_lane *lanes;
    uint32_t lane_count, cell_count;
    RIG_ARRAY(rig_turn) turns;
    RIG_ARRAY(rig_round) rounds;
} rig_lanes;

/* A round ends once it has allocated `round_bytes`, and at the trace's peak. A flush has a round
 * to itself. Clear the lanes whether or not this succeeds. It fails only for lack of memory. */
bool rig_lanes_deal(rig_lanes *lanes, const rig_trace *trace, uint32_t lane_count,
                    uint64_t round_bytes);
void rig_lanes_clear(rig_lanes *lanes);

/* Says whether events of this kind are dealt out. */
static inline bool rig_lanes_take(rig_event_kind kind) {
    return kind == RIG_EVENT_ALLOC || kind == RIG_EVENT_FREE || kind == RIG_EVENT_COMPLETE ||
           kind == RIG_EVENT_FLUSH || kind == RIG_EVENT_RETIRE_POOL;
}

static inline uint32_t rig_lane_of(const rig_lanes *lanes, const rig_trace *trace,
                                   const rig_event *event) {
    return trace->origins.items[event->origin].thread % lanes->lane_count;
}

#endif
