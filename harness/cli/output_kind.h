/* Tells the files that this program writes from all others, by their first bytes. */
#ifndef ALLOCRIG_CLI_OUTPUT_KIND_H
#define ALLOCRIG_CLI_OUTPUT_KIND_H

#include "trace/format.h"

/* Each kind is a format as this program writes it. A snapshot from PyTorch, or a log from RMM, is
 * RIG_OUTPUT_OTHER. */
typedef enum {
    RIG_OUTPUT_OTHER,
    /* The JSON of compare, which must not replace the results that it could have been given. */
    RIG_OUTPUT_COMPARISON,
    RIG_OUTPUT_RESULTS, /* Any other --json. */
    RIG_OUTPUT_PAGE,
    RIG_OUTPUT_MARKDOWN,
    RIG_OUTPUT_JUNIT,
    RIG_OUTPUT_GITHUB_ACTION,
    RIG_OUTPUT_BENCHER,
    RIG_OUTPUT_GBENCH,
    RIG_OUTPUT_EXPORT,
    RIG_OUTPUT_RIG,
    RIG_OUTPUT_CSV,
    RIG_OUTPUT_RMM,
    RIG_OUTPUT_MINIMALLOC,
    RIG_OUTPUT_KINDS,
} rig_output_kind;

rig_output_kind rig_output_kind_of_format(const rig_format *format);

/* Looks into a regular file, through gzip. `description` completes "it is ...", and is the caller's
 * to free. */
rig_output_kind rig_identify_file(const char *path, char **description);

#endif
