/* Runs a command so that it believes that it wrote, while no file is changed.
 * docs/dry-run-files.md says what the command sees. */
#ifndef ALLOCRIG_DRY_RUN_SANDBOX_H
#define ALLOCRIG_DRY_RUN_SANDBOX_H

#include "base/error.h"

typedef struct {
    const char *const *command; /* Ends with NULL. Searched on this process's PATH. */
    char **environment;
    const char *const *writable; /* Folders whose changes are real. Ends with NULL. */
    bool unprotected;            /* Every change is real. */
    int output_fd, error_fd;     /* The command's stdout and stderr, or -1 for this process's. */
} rig_sandbox;

/* Runs the command to its end, and then kills every process that it left. `status` and signals are
 * as with rig_launch. Where files cannot be protected, this fails before the command starts. */
bool rig_sandbox_run(const rig_sandbox *sandbox, int *status, GError **error);

/* Switches experiment trackers off. Takes over and returns the environment. */
char **rig_disable_trackers(char **environment);

#endif
