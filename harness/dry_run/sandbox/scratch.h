/* The folder that takes a command's writes, and is removed with them. */
#ifndef ALLOCRIG_DRY_RUN_SANDBOX_SCRATCH_H
#define ALLOCRIG_DRY_RUN_SANDBOX_SCRATCH_H

#include "base/error.h"

/* Returns the canonical path of a new folder, which is on a disk if there is one to write to. */
char *rig_scratch_new(GError **error);
void rig_scratch_remove(const char *folder);

/* Makes the file `to` with the mode and times of `from`. Returns 0 or an errno. */
int rig_copy_file(const char *from, const char *to, bool with_contents);

#endif
