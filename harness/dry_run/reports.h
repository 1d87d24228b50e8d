/* Reads what the processes of a dry run left behind. vgpu/report.h describes the files. */
#ifndef ALLOCRIG_DRY_RUN_REPORTS_H
#define ALLOCRIG_DRY_RUN_REPORTS_H

#include "dry_run/dry_run.h"

/* Returns a list of rig_gpu_use, in the order in which the processes started. It may be empty, and
 * `unusable` is then set to the reason if a process gave one. Fails with a process's own error. */
GPtrArray *rig_read_reports(const char *folder, bool command_failed, char **unusable,
                            GError **error);

#endif
