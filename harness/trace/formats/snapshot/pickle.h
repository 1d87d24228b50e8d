/* Reads a Python pickle, protocols 2 to 5, of plain data only. Nothing is imported or called. */
#ifndef ALLOCRIG_SNAPSHOT_PICKLE_H
#define ALLOCRIG_SNAPSHOT_PICKLE_H

#include "base/input.h"
#include "trace/formats/snapshot/objects.h"

static inline bool rig_is_pickle(const uint8_t *head, size_t length) {
    return length >= 2 && head[0] == 0x80 && head[1] >= 2 && head[1] <= 5;
}

/* Stops after the pickle, whatever follows it. */
bool rig_unpickle(rig_input *input, rig_objects *objects, rig_ref *root, GError **error);

#endif
