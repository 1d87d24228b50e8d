/* Tells the files that this program writes from all others, by their first bytes. */
#ifndef ALLOCRIG_CLI_FILE_KIND_H
#define ALLOCRIG_CLI_FILE_KIND_H

#include "trace/format.h"

/* Each kind is a format as this program writes it. A snapshot from PyTorch, or a log from RMM, is
 * RIG_FILE_OTHER. */
typedef enum {
    RIG_FILE_OTHER,
    RIG_FILE_RESULTS, /* --json */
    RIG_FILE_PAGE,
    RIG_FILE_MARKDOWN,
    RIG_FILE_JUNIT,
    RIG_FILE_GITHUB_ACTION,
    RIG_FILE_BENCHER,
    RIG_FILE_GBENCH,
    RIG_FILE_EXPORT,
    RIG_FILE_RIG,
    RIG_FILE_CSV,
    RIG_FILE_RMM,
    RIG_FILE_MINIMALLOC,
    RIG_FILE_KINDS,
} rig_file_kind;

rig_file_kind rig_file_kind_of_format(const rig_format *format);

/* Looks into a regular file, through gzip. `description` completes "it is ...". */
rig_file_kind rig_identify_file(const char *path, const char **description);

#endif
