/* Checks a command's outputs before the long work, so that no run is wasted and no file is lost. */
#ifndef ALLOCRIG_CLI_OUTPUTS_H
#define ALLOCRIG_CLI_OUTPUTS_H

#include "cli/output_kind.h"

typedef struct {
    const char *path; /* NULL if it was not asked for. */
    rig_output_kind kind;
} rig_destination;

/* Checks --json and each of `others`: it can be written, is none of the `inputs`, which end with
 * NULL, and is no other output. Without --force, a file that is there must be empty or of the kind
 * that would replace it. To give --json a kind of its own, list it among the others. */
bool rig_check_destinations(const rig_destination *others, size_t count, const char *const *inputs,
                            GError **error);

/* The same for a command whose only output is --json. */
bool rig_check_json_argument(const char *const *inputs, GError **error);

/* The same for --json and one trace, whose `path` may be NULL. A NULL format means the one that the
 * path asks for. */
bool rig_check_trace_destination(const char *path, const rig_format *format,
                                 const char *const *inputs, GError **error);

/* Says whether --json or one of `others` is standard output. */
bool rig_takes_standard_output(const rig_destination *others, size_t count);

#endif
