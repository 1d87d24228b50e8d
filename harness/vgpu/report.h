/* What a process leaves in the folder that ALLOCRIG_VGPU_FOLDER names. Each line is written at
 * once, so a crash loses nothing. Without a folder, these do nothing.
 *
 *   NAME.csv    the process's calls to the driver, as a plain CSV trace
 *   NAME.notes  one fact a line, each once: a key and its fields, with tabs between. The keys are
 *               in dry_run/reports.c */
#ifndef ALLOCRIG_VGPU_REPORT_H
#define ALLOCRIG_VGPU_REPORT_H

#include "vgpu/context.h"

/* Returns the folder and NAME, or NULL. */
const char *vgpu_report_path(void);
void vgpu_report_forked(void);

void vgpu_note(const char *key, const char *fields);
/* Notes that the caller of the current entry point reads what was never computed. */
void vgpu_note_read(void);

/* `op` is one of plain CSV's. */
void vgpu_log(const char *op, const vgpu_device *device, uint64_t id, uint64_t bytes);
/* Sets one of plain CSV's facts. */
void vgpu_log_fact(const vgpu_device *device, const char *name, uint64_t value);
/* Whether the hook is in this process. It has better stacks, and can tell the program's calls from
 * PyTorch's own. */
extern bool vgpu_is_hooked;

#endif
