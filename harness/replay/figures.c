/* Fragmentation, from what an allocator says of its free memory. */
#include "replay/state.h"

#include <math.h>

static void add_span(void *context, const rig_span *span) {
    rig_allocator_figures *figures = context;
    if (span->kind != RIG_SPAN_FREE)
        return;
    figures->free_bytes += span->bytes;
    figures->largest_free_bytes = MAX(figures->largest_free_bytes, span->bytes);
    figures->stranded_bytes += span->stranded_bytes;
}

rig_allocator_figures rig_replay_figures(const rig_replay *replay, bool may_walk) {
    rig_allocator_figures figures = {RIG_UNKNOWN, RIG_UNKNOWN, RIG_UNKNOWN, RIG_UNKNOWN};
    /* Built-in allocators can say what they know at any time. A plugin was told whether it would be
     * asked. */
    if (replay->table->measure && (replay->job.measured || !replay->foreign))
        replay->table->measure(replay->allocator, &figures);
    bool known = figures.free_bytes != RIG_UNKNOWN;
    /* A plugin is walked regardless, so that a crash there costs its own row, and not the whole
     * command that goes on to draw it. */
    if (!may_walk || !replay->table->walk || (known && !replay->foreign))
        return figures;
    rig_allocator_figures walked = {.retries = figures.retries};
    replay->table->walk(replay->allocator, add_span, &walked);
    return known ? figures : walked;
}

static double shortfall(uint64_t part, uint64_t whole) {
    if (part == RIG_UNKNOWN || whole == RIG_UNKNOWN)
        return NAN;
    return part < whole ? (double)(whole - part) / (double)whole : 0;
}

rig_fragmentation rig_replay_fragmentation(const rig_replay *replay, bool may_walk) {
    rig_allocator_figures figures = rig_replay_figures(replay, may_walk);
    const rig_usage *now = &replay->outcome.now;
    return (rig_fragmentation){shortfall(now->requested_bytes, now->allocated_bytes),
                               shortfall(figures.largest_free_bytes, figures.free_bytes),
                               figures.stranded_bytes};
}

void rig_replay_track_worst(rig_replay *replay) {
    rig_fragmentation now = rig_replay_fragmentation(replay, false);
    rig_fragmentation *worst = &replay->outcome.worst;
    if (isnan(worst->internal) || now.internal > worst->internal)
        worst->internal = now.internal;
    if (isnan(worst->external) || now.external > worst->external)
        worst->external = now.external;
    if (worst->stranded_bytes == RIG_UNKNOWN || now.stranded_bytes > worst->stranded_bytes)
        worst->stranded_bytes = now.stranded_bytes;
}

double rig_waste(uint64_t peak_requested_bytes, uint64_t peak_reserved_bytes) {
    return peak_reserved_bytes ? shortfall(peak_requested_bytes, peak_reserved_bytes) : NAN;
}
