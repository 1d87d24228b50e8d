/* What several readers and writers ask about events. */
#ifndef ALLOCRIG_TRACE_FORMATS_EVENTS_H
#define ALLOCRIG_TRACE_FORMATS_EVENTS_H

#include "base/progress.h"
#include "trace/trace.h"

/* Says whether a block's memory is the allocator's again after an event of this kind. */
static inline bool rig_event_releases(rig_event_kind kind) {
    return kind == RIG_EVENT_FREE || kind == RIG_EVENT_COMPLETE;
}

/* The other events take their size from their block, or have none. */
static inline bool rig_event_states_size(rig_event_kind kind) {
    return kind == RIG_EVENT_ALLOC || kind == RIG_EVENT_FAILED || kind == RIG_EVENT_OUTSIDE;
}

/* Cheap enough to call for every event. */
static inline void rig_writing_progress(const rig_trace *trace, size_t event) {
    if (event % (1 << 16) == 0)
        rig_progress("writing", event, trace->events.count);
}

#endif
