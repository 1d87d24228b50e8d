/* Reads the output of `run` and `bench` back, taking shards together. */
#ifndef ALLOCRIG_RESULTS_RESULTS_H
#define ALLOCRIG_RESULTS_RESULTS_H

#include "results/json_read.h"

/* Says whether a file, folder or archive has results and no trace. A pipe is left unread. */
bool rig_holds_results(const char *path);

/* Each of `paths`, which ends with NULL, is a file, "-", or a folder of .json files. Files may be
 * packed. Returns all the files. */
GStrv rig_results_files(const char *const *paths, GError **error);

/* Returns an array of the documents in those files. In each, every row has `trace`, `allocator` and
 * `target` as strings, and `device` as a whole number. */
cJSON *rig_results_load(const char *const *paths, GError **error);

/* Moves the rows of all the documents into one, and returns that. Shards are put in order, which
 * gives the rows of the unsharded command. A row from another machine than the one in the context
 * gains a `host` of its own. The context loses `shard`, and gains `missing_shards`: how many of
 * the set were not given. */
cJSON *rig_results_merge(cJSON *documents, GError **error);

/* Returns the machine that made a row of a merged document, or NULL if it does not say. */
const cJSON *rig_results_host(const cJSON *document, const cJSON *row);

/* Says whether `document` is a shard of the same set as `documents`, and one that they lack. */
bool rig_results_lack_shard(const cJSON *documents, const cJSON *document);

#endif
