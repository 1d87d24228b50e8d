/* Turns a TRACE argument into traces. */
#ifndef ALLOCRIG_CATALOGUE_RESOLVE_H
#define ALLOCRIG_CATALOGUE_RESOLVE_H

#include "trace/trace.h"

/* `argument` is a file or, if there is none, a name in the catalogue. Returns a rig_trace_list with
 * one trace for each device. */
GPtrArray *rig_resolve_traces(const char *argument, GError **error);

#endif
