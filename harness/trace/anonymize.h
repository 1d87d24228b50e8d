/* Makes traces fit for a public bug report. */
#ifndef ALLOCRIG_TRACE_ANONYMIZE_H
#define ALLOCRIG_TRACE_ANONYMIZE_H

#include "trace/trace.h"

/* Leaves nothing of the program or its user in a file's traces: files, functions and programs
 * become numbered names, threads are numbered, and times count from the first. Of other text, only
 * words that allocrig itself knows remain. No result of a replay changes. */
bool rig_anonymize(GPtrArray *traces, GError **error);

#endif
