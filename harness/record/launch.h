/* Runs a command to its end as a shell would, on this process's terminal and descriptors. */
#ifndef ALLOCRIG_RECORD_LAUNCH_H
#define ALLOCRIG_RECORD_LAUNCH_H

#include "base/error.h"

/* `status` is the command's exit status, or 128 plus the signal that ended it.
 *
 * Signals that ask this process to stop go to the command instead. They stay blocked afterwards, so
 * that a repeated one cannot cost the caller the results. */
bool rig_launch(const char *const *command, char **environment, int *status, GError **error);

#endif
