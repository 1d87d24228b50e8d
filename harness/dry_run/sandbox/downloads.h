/* What is worth keeping of a command's writes: files that a real run would have made the same. */
#ifndef ALLOCRIG_DRY_RUN_SANDBOX_DOWNLOADS_H
#define ALLOCRIG_DRY_RUN_SANDBOX_DOWNLOADS_H

#include "dry_run/sandbox/view.h"

/* Has downloads laid out as rig_keep_downloads expects. Takes over and returns the environment. */
char **rig_prepare_downloads(char **environment);

/* Adds finished downloads to the real caches of Hugging Face and torch.hub, and bytecode to
 * installed packages. It replaces nothing. What cannot be added is left to be fetched again. */
void rig_keep_downloads(rig_view *view, char **environment);

#endif
