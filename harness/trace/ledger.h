/* The segments that a recorded allocator held, followed through its driver calls. */
#ifndef ALLOCRIG_TRACE_LEDGER_H
#define ALLOCRIG_TRACE_LEDGER_H

#include "trace/trace.h"

/* Appends the segments held just before `event` to those of `result`, in address order and with the
 * origins of `trace`. False if there is no memory. */
bool rig_segments_before(const rig_trace *trace, size_t event, rig_recording *result);

/* Returns the most bytes ever held, or RIG_UNKNOWN if there are neither segments nor calls. */
uint64_t rig_peak_of_segments(const rig_recording *recording);

#endif
