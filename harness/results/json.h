/* The JSON document that every command writes, and the pieces that rows share. */
#ifndef ALLOCRIG_RESULTS_JSON_H
#define ALLOCRIG_RESULTS_JSON_H

#include "base/error.h"
#include "trace/trace.h"

#include <cJSON.h>

enum { RIG_SCHEMA_VERSION = 1 };

G_DEFINE_AUTOPTR_CLEANUP_FUNC(cJSON, cJSON_Delete)

/* Returns {schema, context, results: []}. `target` may be NULL. */
cJSON *rig_document_new(const char *command, const char *target, uint64_t seed);
/* Appends a row with `trace` and `device` filled in. With no trace, the row is empty. */
cJSON *rig_document_add_row(cJSON *document, const rig_trace *trace);
/* Writes the whole file or none of it. "-" is standard output. */
bool rig_json_write(const cJSON *json, const char *path, GError **error);

/* An exact number, or null for RIG_UNKNOWN. Read it back only from parsed text: to stay exact above
 * 2^53 it is held as raw JSON. */
void rig_json_add_count(cJSON *object, const char *key, uint64_t count);
/* A number, or null for NaN. */
void rig_json_add_real(cJSON *object, const char *key, double number);
/* A string made valid UTF-8, or null for NULL. */
void rig_json_add_text(cJSON *object, const char *key, const char *text);
/* An address or a hash, as a string of hex digits; null for RIG_UNKNOWN. */
void rig_json_add_hex(cJSON *object, const char *key, uint64_t number);
/* {file, line, function}, and an array of those, innermost first. */
cJSON *rig_json_frame(const rig_frame *frame);
void rig_json_add_stack(cJSON *object, const char *key, const rig_trace *trace, size_t event);

#endif
