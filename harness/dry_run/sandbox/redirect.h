/* Points one system call at the view. */
#ifndef ALLOCRIG_DRY_RUN_SANDBOX_REDIRECT_H
#define ALLOCRIG_DRY_RUN_SANDBOX_REDIRECT_H

#include "dry_run/sandbox/tracee.h"
#include "dry_run/sandbox/view.h"

/* Returns true if the call is to run, with the tracee's `arguments` as they are left. Otherwise it
 * is to return `result`, which is negative for an errno. */
bool rig_redirect(rig_view *view, rig_tracee *tracee, long *result);

#endif
