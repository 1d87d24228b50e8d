/* `run --check`, which is also how the findings of `stress` are replayed. */
#ifndef ALLOCRIG_CLI_CHECKING_H
#define ALLOCRIG_CLI_CHECKING_H

#include "stress/trial.h"

extern const GOptionEntry rig_check_options[]; /* --check, --fail-call */

/* How long a checked call may take. */
bool rig_timeout_argument(const rig_target_spec *target, double *seconds, GError **error);

/* Checks the job if --check was given. A finding goes to standard error and clears `passed`; the
 * job is then not safe to replay. */
bool rig_check_if_asked(const rig_job *job, bool *passed, GError **error);

/* Returns the command line that replays the trial, with its trace in the file at `path`. */
char *rig_replay_command(const rig_trial *trial, const char *path, bool checked);

#endif
