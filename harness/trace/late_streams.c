/* A stream finishes its work in order, so two frees share an invented stream only if they complete
 * in the order in which they were requested. */
#include "trace/late_streams.h"

/* An allocator polls each busy stream, so their number is bounded. Frees that would need more
 * streams than this complete with their stream, earlier than recorded. */
enum { MAX_INVENTED_STREAMS = 64 };

#define NEVER (RIG_ABSENT - 1)

/* Going backwards: returns a stream whose later frees all complete after this one. */
static unsigned pick_stream(uint32_t *first_completions, unsigned *count, uint32_t completion) {
    unsigned stream = 0;
    while (stream < *count && first_completions[stream] < completion)
        stream++;
    if (stream == MAX_INVENTED_STREAMS)
        return stream - 1;
    *count = MAX(*count, stream + 1);
    first_completions[stream] = completion;
    return stream;
}

static bool invent_streams(rig_trace *trace, rig_map *completions, rig_map *invented) {
    uint32_t first_completions[MAX_INVENTED_STREAMS];
    unsigned count = 0;
    size_t named_origins = trace->origin_names.count;
    for (size_t i = trace->events.count; i--;) {
        rig_event *event = &trace->events.items[i];
        if (event->kind == RIG_EVENT_COMPLETE &&
            !rig_map_put(completions, event->slot, (uint32_t)i))
            return false;
        if (event->kind != RIG_EVENT_FREE_LATE || event->origin >= named_origins)
            continue;
        uint32_t completion = rig_map_take(completions, event->slot);
        rig_origin_names names = trace->origin_names.items[event->origin];
        if (names.stream != RIG_UNNAMED_STREAM)
            continue;

        unsigned stream = pick_stream(first_completions, &count, MIN(completion, NEVER));
        uint64_t key = (uint64_t)event->origin * MAX_INVENTED_STREAMS + stream;
        uint32_t origin = rig_map_get(invented, key);
        if (origin == RIG_ABSENT) {
            origin = (uint32_t)trace->origin_names.count;
            names.stream = RIG_UNNAMED_STREAM - 1 - stream;
            if (origin >= RIG_MAX_ORIGINS || !rig_array_push(&trace->origin_names, names) ||
                !rig_map_put(invented, key, origin))
                return false;
        }
        event->origin = origin & 0xffffff;
    }
    return true;
}

bool rig_name_late_streams(rig_trace *trace, GError **error) {
    bool needed = false;
    for (size_t i = 0; i < trace->origin_names.count; i++)
        needed |= trace->origin_names.items[i].stream == RIG_UNNAMED_STREAM;
    rig_map completions = {0}; /* By slot: the event at which it completes. */
    rig_map invented = {0};    /* By origin and invented stream: the origin that has both. */
    bool done = !needed || invent_streams(trace, &completions, &invented);
    rig_map_clear(&completions);
    rig_map_clear(&invented);
    return done || rig_no_memory(error);
}

uint32_t rig_count_named_streams(const rig_trace *trace) {
    bool met[MAX_INVENTED_STREAMS] = {0};
    uint32_t count = trace->summary.streams;
    for (size_t i = 0; i < trace->origin_names.count; i++) {
        uint64_t invented = RIG_UNNAMED_STREAM - 1 - trace->origin_names.items[i].stream;
        if (invented < MAX_INVENTED_STREAMS && !met[invented]) {
            met[invented] = true;
            count--;
        }
    }
    return count;
}
