/* A trace's single values, by name and as text: the form in which .rig and plain CSV keep them. */
#ifndef ALLOCRIG_TRACE_FORMATS_FACTS_H
#define ALLOCRIG_TRACE_FORMATS_FACTS_H

#include "trace/trace.h"

/* Returns names and values in turn, for each fact of a sealed trace that a reader could not work
 * out for itself. */
GPtrArray *rig_facts_list(const rig_trace *trace);

bool rig_fact_set(rig_trace *trace, const char *name, const char *value, GError **error);

#endif
