/* Turns the log of one process into a trace. */
#ifndef ALLOCRIG_RECORD_PROCESS_H
#define ALLOCRIG_RECORD_PROCESS_H

#include "trace/trace.h"

/* One program in one process: an exec starts another. */
typedef struct {
    rig_trace *trace; /* Labelled with the program's name. */
    int id;
    int stopped_by; /* The errno that ended its log early, or 0. */
} rig_process;

/* Reads a log and deletes it, which also ends the logging of a process that still runs. */
bool rig_process_take_log(const char *path, rig_process *process, GError **error);

#endif
