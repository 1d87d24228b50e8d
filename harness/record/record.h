/* Records the heap of a command and of every process that it starts. */
#ifndef ALLOCRIG_RECORD_RECORD_H
#define ALLOCRIG_RECORD_RECORD_H

#include "record/process.h"

typedef struct {
    /* Those that allocated or whose log was cut short, or one other if there are none. The one with
     * the most allocations comes first, and each one's place is its trace's device number. */
    RIG_ARRAY(rig_process) processes;
    int status; /* As rig_launch gives it. */
} rig_recorded_command;

/* Clear the result whether or not this succeeds. */
bool rig_record(const char *const *command, rig_recorded_command *recorded, GError **error);
void rig_recorded_command_clear(rig_recorded_command *recorded);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(rig_recorded_command, rig_recorded_command_clear)

#endif
