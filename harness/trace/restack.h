/* Gives a file's traces a new table of stacks before they are written. */
#ifndef ALLOCRIG_TRACE_RESTACK_H
#define ALLOCRIG_TRACE_RESTACK_H

#include "trace/trace.h"

/* Keeps only the stacks that the traces' events use. */
bool rig_drop_unused_stacks(GPtrArray *traces, GError **error);

/* The same, and leaves nothing of the program or its user: files and functions become numbered
 * names, threads are numbered, and times count from the first. No result of a replay changes. */
bool rig_anonymize(GPtrArray *traces, GError **error);

#endif
