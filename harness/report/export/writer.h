/* What a form of export has to provide. */
#ifndef ALLOCRIG_REPORT_EXPORT_WRITER_H
#define ALLOCRIG_REPORT_EXPORT_WRITER_H

#include "replay/replay.h"

#include <stdio.h>

typedef struct rig_export_state rig_export_state;

typedef struct {
    const char *endings[3];
    rig_export_state *(*begin)(FILE *stream);
    bool (*add)(rig_export_state *state, const rig_job *job, GError **error);
    /* Writes the end of the file, and frees the state. */
    void (*end)(rig_export_state *state);
} rig_export_writer;

extern const rig_export_writer rig_perfetto_writer, rig_snapshot_writer;

#endif
