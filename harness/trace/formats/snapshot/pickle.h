/* Reads a Python pickle, protocols 2 to 5, of plain data only. Nothing is imported or called. */
#ifndef ALLOCRIG_SNAPSHOT_PICKLE_H
#define ALLOCRIG_SNAPSHOT_PICKLE_H

#include "base/input.h"
#include "trace/formats/snapshot/objects.h"

/* Lets the reader keep the dicts that there are millions of in a form of its own. It is offered the
 * first keys and values of each dict, and any later ones of a dict that it took. To take one, it
 * sets `dict` to a RIG_TAG_RECORD. */
typedef bool rig_pickle_digest(void *context, const rig_object *items, size_t count, rig_ref *dict,
                               GError **error);

bool rig_unpickle(rig_input *input, rig_objects *objects, rig_pickle_digest *digest, void *context,
                  rig_ref *root, GError **error);

#endif
