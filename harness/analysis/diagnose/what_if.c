#include "analysis/diagnose/what_if.h"

/* A view of a trace with other events. Frees only ever move earlier, so the slots still hold. */
typedef struct {
    rig_trace trace;
    rig_event *blocks; /* By slot: the block's ALLOC, or its FREE once that has been made early. */
} rewrite;

static bool begin_rewrite(rewrite *copy, const rig_trace *trace, size_t extra_events) {
    copy->trace = *trace;
    copy->trace.events = (__typeof__(trace->events)){0};
    copy->trace.event_stacks.count = copy->trace.times_ns.count = 0;
    copy->trace.summary.peak_event = copy->trace.summary.fatal_event = RIG_NO_EVENT;
    copy->blocks = g_try_new0(rig_event, (size_t)trace->summary.slots + 1);
    return copy->blocks &&
           rig_array_reserve(&copy->trace.events, trace->events.count + extra_events + 1) &&
           copy->trace.events.items;
}

static void end_rewrite(rewrite *copy) {
    rig_array_clear(&copy->trace.events);
    g_free(copy->blocks);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(rewrite, end_rewrite)

static void append(rewrite *copy, const rig_event *event) {
    copy->trace.events.items[copy->trace.events.count++] = *event;
}

static void free_now(rewrite *copy, uint32_t slot) {
    copy->blocks[slot].kind = RIG_EVENT_FREE;
    append(copy, &copy->blocks[slot]);
}

/* Copies an event, unless it is about a block that has already gone. */
static void pass_on(rewrite *copy, const rig_event *event) {
    if (event->kind == RIG_EVENT_ALLOC)
        copy->blocks[event->slot] = *event;
    else if (event->kind <= RIG_EVENT_COMPLETE && copy->blocks[event->slot].kind == RIG_EVENT_FREE)
        return;
    append(copy, event);
}

static bool replay_rewrite(const rig_job *job, const rewrite *copy, rig_outcome *outcome,
                           GError **error) {
    rig_job changed = *job;
    changed.trace = &copy->trace;
    return rig_replay_whole(&changed, outcome, error);
}

bool rig_replay_without_waits(const rig_job *job, rig_outcome *outcome, GError **error) {
    const rig_trace *trace = job->trace;
    g_auto(rewrite) copy = {0};
    if (!begin_rewrite(&copy, trace, 0))
        return rig_no_memory(error);
    for (size_t i = 0; i < trace->events.count; i++) {
        const rig_event *event = &trace->events.items[i];
        if (event->kind == RIG_EVENT_FREE_LATE)
            free_now(&copy, event->slot);
        else
            pass_on(&copy, event);
    }
    return replay_rewrite(job, &copy, outcome, error);
}

bool rig_replay_without_trend(const rig_job *job, const rig_loop *loop, const rig_growth *growths,
                              rig_trend trend, rig_outcome *outcome, GError **error) {
    const rig_trace *trace = job->trace;
    g_auto(rewrite) copy = {0};
    g_autofree bool *doomed = g_try_new0(bool, (size_t)trace->summary.slots + 1);
    if (!doomed || !begin_rewrite(&copy, trace, trace->summary.slots))
        return rig_no_memory(error);
    size_t step = 0;
    size_t step_start = 0;
    for (size_t i = 0; i < trace->events.count; i++) {
        if (step < loop->marks.count && loop->marks.items[step] == i) {
            for (; step_start < i; step_start++) {
                uint32_t slot = trace->events.items[step_start].slot;
                if (doomed[slot])
                    free_now(&copy, slot);
                doomed[slot] = false;
            }
            step++;
        }
        const rig_event *event = &trace->events.items[i];
        uint32_t stack = rig_trace_stack(trace, i);
        /* Without a stack, the first step's blocks cannot be told from the optimizer's state. */
        if (event->kind <= RIG_EVENT_FREE_LATE)
            doomed[event->slot] = event->kind == RIG_EVENT_ALLOC && growths[stack].trend == trend &&
                                  i >= trace->inherited && (stack != RIG_NO_STACK || step > 1);
        pass_on(&copy, event);
    }
    return replay_rewrite(job, &copy, outcome, error);
}
