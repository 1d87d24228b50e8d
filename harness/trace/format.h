/* The file formats that traces come in. */
#ifndef ALLOCRIG_TRACE_FORMAT_H
#define ALLOCRIG_TRACE_FORMAT_H

#include "base/input.h"
#include "trace/trace.h"

typedef struct {
    const char *name;
    const char *summary;
    /* Looks at the first bytes of the file, after any gzip. */
    bool (*recognises)(const uint8_t *head, size_t length);
    /* Appends one sealed trace for each device. Errors give the place; the caller adds the file. */
    bool (*read)(rig_input *input, GPtrArray *traces, GError **error);
} rig_format;

/* In the order in which they are tried. Ends with NULL. */
extern const rig_format *const rig_formats[];

/* Each returns the file's traces, at least one, in a rig_trace_list. */
GPtrArray *rig_read_input(rig_input *input, GError **error);
GPtrArray *rig_read_file(const char *path, GError **error);

/* Returns the label for a file's traces: its name, without folders and format endings. */
char *rig_label_of_path(const char *path);

#endif
