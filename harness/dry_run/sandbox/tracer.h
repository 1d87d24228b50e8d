/* Follows a command and all its descendants with ptrace. */
#ifndef ALLOCRIG_DRY_RUN_SANDBOX_TRACER_H
#define ALLOCRIG_DRY_RUN_SANDBOX_TRACER_H

#include "dry_run/sandbox/view.h"

/* Returns 0 or an errno. The tracees are killed if this process dies. */
int rig_tracer_attach(pid_t child);

/* Gives the tracees the view until `child` ends, and returns how it did, as waitpid would. With
 * nothing attached, this only waits. Signals are as in rig_launch. */
int rig_tracer_run(rig_view *view, pid_t child);

#endif
