/* Writes replays for the viewers that people already know. */
#ifndef ALLOCRIG_REPORT_EXPORT_H
#define ALLOCRIG_REPORT_EXPORT_H

#include "replay/evaluate.h"

typedef struct rig_export rig_export;

/* The name's ending picks the form: .json for Perfetto, .pickle for PyTorch's viewer. */
rig_export *rig_export_open(const char *path, GError **error);
/* Each job becomes a process in Perfetto, or a device in a snapshot, numbered in this order. */
bool rig_export_add(rig_export *export, const rig_job *job, const rig_evaluation *evaluation,
                    GError **error);
/* Until this succeeds, there is no file. */
bool rig_export_commit(rig_export *export, GError **error);
void rig_export_free(rig_export *export);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(rig_export, rig_export_free)

#endif
