/* How each kind of request recurs. A kind is a stack or, where there are no lines, a size.
 *
 * Time here counts requests: position 0 is the first after the inherited blocks. */
#ifndef ALLOCRIG_ANALYSIS_RHYTHM_H
#define ALLOCRIG_ANALYSIS_RHYTHM_H

#include "analysis/sites.h"

typedef struct {
    const rig_event *trace_events;
    bool by_stack;              /* Then a kind's number is its stack's. */
    RIG_ARRAY(uint32_t) events; /* By position. */
    RIG_ARRAY(uint32_t) live;   /* By position: how many blocks are live just before. */
    RIG_ARRAY(uint32_t) kinds;  /* By position. Kind 0 gathers what cannot be told apart. */
    RIG_ARRAY(uint32_t) positions, starts; /* Kind k has positions[starts[k]] to [starts[k + 1]]. */
} rig_requests;

/* A kind's requests come in bursts, one in each round of some loop. */
typedef struct {
    uint32_t kind, rounds;
    uint32_t first, last; /* The positions at which the first and the last burst begin. */
    uint32_t pause;       /* A gap this long ends a burst. */
    uint32_t stride;      /* Or, where there are no gaps, a burst is this many requests. */
    double regularity;    /* The share of time in rounds as long as one of the two before. */
    /* The share ending with no fewer blocks than they began with. Parts of steps seldom do. */
    double wholeness;
} rig_rhythm;

/* Where stacks have no lines they may still name operators. `sizes_apart` then makes each size of
 * an operator's requests a kind of its own. */
bool rig_requests_index(rig_requests *requests, const rig_trace *trace, rig_sites *sites,
                        bool sizes_apart, GError **error);
void rig_requests_clear(rig_requests *requests);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(rig_requests, rig_requests_clear)

static inline const uint32_t *rig_positions_of(const rig_requests *requests, uint32_t kind,
                                               size_t *count) {
    *count = requests->starts.items[kind + 1] - requests->starts.items[kind];
    return requests->positions.items + requests->starts.items[kind];
}

/* Requests that follow each other directly are one burst, unless `back_to_back` is set. */
rig_rhythm rig_rhythm_of(const rig_requests *requests, uint32_t kind, bool back_to_back);

#endif
