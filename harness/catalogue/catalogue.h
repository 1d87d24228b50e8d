/* Everything that a TRACE argument can name without a file: patterns and bundled recordings. */
#ifndef ALLOCRIG_CATALOGUE_CATALOGUE_H
#define ALLOCRIG_CATALOGUE_CATALOGUE_H

#include <allocrig/pattern.h>
#include <glib.h>

typedef struct {
    char *name;
    const char *category; /* "pattern" or "recording" */
    const char *kind;     /* A pattern's verdict or "synthetic"; a recording's folder. */
    const char *summary;
    const rig_pattern *pattern; /* NULL for a recording. */
    rig_option *options;        /* All that a pattern takes. NULL for a recording. */
    char *path;                 /* NULL for a pattern. */
} rig_catalogue_entry;

/* Returns an array that owns its entries: the patterns, then the recordings. A recording is named
 * by its label, or as FOLDER/LABEL where an earlier folder has that label too. */
GPtrArray *rig_catalogue_new(void);

#endif
