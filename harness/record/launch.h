/* Runs a command to its end as a shell would, on this process's terminal and descriptors. */
#ifndef ALLOCRIG_RECORD_LAUNCH_H
#define ALLOCRIG_RECORD_LAUNCH_H

#include "base/error.h"

#include <sys/types.h>

/* `status` is the command's exit status, or 128 plus the signal that ended it.
 *
 * Signals that ask this process to stop go to the command instead. They stay blocked afterwards, so
 * that a repeated one cannot cost the caller the results. */
bool rig_launch(const char *const *command, char **environment, int *status, GError **error);

/* Whether a command has been asked to stop, so that a caller should start no other. */
bool rig_launch_was_interrupted(void);

/* The steps of rig_launch, for a caller that forks by itself. */

/* Call this before the fork. */
void rig_hold_signals(void);
/* Becomes the command, with the signals as they were before they were held. Returns on failure. */
bool rig_exec(const char *const *command, char **environment, GError **error);
/* Call this after the fork. It passes on the signals that came before there was a child. */
void rig_relay_pending_signals(pid_t child);
/* Is waitpid on `awaited`, which may be -1, while signals are passed on to `child`. */
pid_t rig_wait_relaying_signals(pid_t child, pid_t awaited, int *ending);
int rig_exit_status(int ending);

#endif
