/* The environment that puts a command on the virtual GPU. */
#ifndef ALLOCRIG_DRY_RUN_ENVIRONMENT_H
#define ALLOCRIG_DRY_RUN_ENVIRONMENT_H

#include "dry_run/dry_run.h"

/* Returns this process's environment with that added. It leads through links that are made in
 * `folder`, which is also where the command's processes report. */
char **rig_dry_run_environment(const rig_dry_run_setup *setup, const char *folder, GError **error);

#endif
