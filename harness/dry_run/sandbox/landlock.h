/* Has the kernel itself refuse writes, whatever the tracer lets through. */
#ifndef ALLOCRIG_DRY_RUN_SANDBOX_LANDLOCK_H
#define ALLOCRIG_DRY_RUN_SANDBOX_LANDLOCK_H

#include "dry_run/sandbox/view.h"

/* From here on, this process and its descendants can write only to the view's real folders, to
 * devices other than GPUs, and to files that they already have open for writing.
 *
 * `alone` is whether nothing redirects their calls. Returns 0 or an errno. */
int rig_landlock(const rig_view *view, bool alone);

#endif
