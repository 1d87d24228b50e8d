/* --shard I/N, which gives each of N processes its own part of a command's work. The parts are
 * consecutive, so the shards in order hold the rows of the whole. */
#ifndef ALLOCRIG_CLI_SHARD_H
#define ALLOCRIG_CLI_SHARD_H

#include "results/json.h"

extern const GOptionEntry rig_shard_options[];

typedef struct {
    size_t first, end;
} rig_shard_part;

/* Finds which of `count` pieces of work fall to this process: all, without --shard. Records the
 * shard in the document's context. */
bool rig_shard_select(size_t count, cJSON *document, rig_shard_part *part, GError **error);

/* The same for operands. Free the array that it returns, but not the strings. */
const char **rig_shard_operands(const char *const *operands, cJSON *document, GError **error);

#endif
