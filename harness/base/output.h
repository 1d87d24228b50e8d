/* A file that appears whole or not at all. */
#ifndef ALLOCRIG_BASE_OUTPUT_H
#define ALLOCRIG_BASE_OUTPUT_H

#include "base/error.h"

#include <stdio.h>

typedef struct {
    FILE *stream; /* Write here. Errors come to light in rig_output_commit. */
    char *path;
    char *draft_path; /* NULL where the stream is the destination itself. */
    char *final_path; /* `path`, with symbolic links followed. */
} rig_output;

/* Says whether `path` is "-", or one of the system's names for standard output. */
bool rig_output_is_standard(const char *path);

/* Starts a draft beside `path`. Standard output, devices and pipes are written directly. */
bool rig_output_open(rig_output *output, const char *path, GError **error);
/* Puts the draft in its place, and closes the output. */
bool rig_output_commit(rig_output *output, GError **error);
/* Closes the output. A draft that was not committed is removed. */
void rig_output_close(rig_output *output);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(rig_output, rig_output_close)

/* Opens, writes and commits. */
bool rig_output_write_text(const char *path, const char *text, GError **error);

/* Checks, before the long work, that `path` can be written and is none of the `inputs`, which end
 * with NULL. A NULL path passes. */
bool rig_output_check(const char *path, const char *const *inputs, GError **error);

/* The stream behind "-". */
FILE *rig_standard_output(void);

/* Call it once, before a child takes over the writing. The child's drafts can then be removed here,
 * and "-" stays what it is whatever becomes of descriptor 1. */
bool rig_output_prepare_fork(GError **error);

/* Removes every open draft. Safe in a signal handler. */
void rig_output_remove_drafts(void);

#endif
