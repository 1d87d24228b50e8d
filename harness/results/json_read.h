/* Reading JSON files, and looking values up in them. */
#ifndef ALLOCRIG_RESULTS_JSON_READ_H
#define ALLOCRIG_RESULTS_JSON_READ_H

#include "base/input.h"
#include "results/json.h"

/* Returns an array of the JSON values in an input whose window holds its head. There is at least
 * one; there are more where outputs were joined end to end. A file of another kind is refused as
 * "not WANTED". */
cJSON *rig_json_parse_values(rig_input *input, const char *wanted, GError **error);
/* The same for one file, which may be packed. */
cJSON *rig_json_read_values(const char *path, GError **error);

/* These follow keys joined by dots, as in "driver.calls", from an object that may be NULL. They
 * return NULL or NaN for what is missing, null or of another type. */
cJSON *rig_json_at(const cJSON *object, const char *keys);
const char *rig_json_text_at(const cJSON *object, const char *keys);
double rig_json_number_at(const cJSON *object, const char *keys);

/* Appends all the items of one array to another, leaving the first empty. */
void rig_json_move_items(cJSON *from, cJSON *to);

#endif
