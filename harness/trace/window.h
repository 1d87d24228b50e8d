/* Cuts a part out of a trace, as if the recording had started and stopped there. */
#ifndef ALLOCRIG_TRACE_WINDOW_H
#define ALLOCRIG_TRACE_WINDOW_H

#include "trace/trace.h"

/* From `first` up to but not including `end`, counted from 0. */
typedef struct {
    uint64_t first, end;
} rig_window;

/* Each turns what a user asked for into events of the history. An end beyond the trace is fine, but
 * an empty window is an error. What follows the last step mark counts as a step. */
bool rig_window_of_steps(const rig_trace *trace, rig_window steps, rig_window *events,
                         GError **error);
bool rig_window_of_events(const rig_trace *trace, rig_window asked, rig_window *events,
                          GError **error);

/* Returns a sealed trace that shares the stacks. It inherits the blocks and segments that are there
 * at `events.first`.
 *
 * A trace does not say how large the recorded allocator made each block. `placed`, which may be
 * NULL, has a model's blocks at that moment, by slot: those at the recorded address lend their
 * size.
 */
rig_trace *rig_trace_window(const rig_trace *trace, rig_window events, const rig_block *placed,
                            GError **error);

#endif
