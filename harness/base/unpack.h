/* Finds the plain files in what people pass around: gzip, xz, zstd and bzip2, zip and tar archives,
 * folders, and these within one another. Nothing is written to disk. */
#ifndef ALLOCRIG_BASE_UNPACK_H
#define ALLOCRIG_BASE_UNPACK_H

#include "base/input.h"

typedef struct {
    rig_input *input; /* Its window holds RIG_HEAD_BYTES, or the whole file. */
    const char *name; /* Its path within the folder or archive, or else the path that was given. */
    bool is_member;   /* Of a folder or an archive. */
    /* For a link that cannot be followed, what to call it. Its input is empty. */
    const char *link;
} rig_unpacked;

/* Errors give the place and the cause; the caller adds the file. */
typedef bool rig_unpacked_visitor(const rig_unpacked *file, void *context, GError **error);

/* Visits each plain file, but for hidden ones. "-" is standard input. Folders are visited in
 * order of name, and archives in their own. A torch.save archive counts as the pickle in it. */
bool rig_unpack_path(const char *path, rig_unpacked_visitor *visit, void *context, GError **error);
bool rig_unpack_input(rig_input *input, const char *name, rig_unpacked_visitor *visit,
                      void *context, GError **error);

/* Says whether a file that starts so is compressed, or an archive. */
bool rig_is_packed(const uint8_t *head, size_t length);

/* Returns the length of a name without the endings of compression and archives. */
size_t rig_unpacked_name_length(const char *name);

#endif
