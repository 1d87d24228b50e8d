/* Snapshots say that a free had to wait, but not for which stream. This invents the streams. */
#ifndef ALLOCRIG_TRACE_LATE_STREAMS_H
#define ALLOCRIG_TRACE_LATE_STREAMS_H

#include "trace/trace.h"

/* Replaces RIG_UNNAMED_STREAM in every FREE_LATE of an unsealed trace. */
bool rig_name_late_streams(rig_trace *trace, GError **error);

/* Counts the streams of a sealed trace that its file names, with the default one. */
uint32_t rig_count_named_streams(const rig_trace *trace);

#endif
