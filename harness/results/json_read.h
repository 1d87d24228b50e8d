/* Reading JSON files, and looking values up in them. */
#ifndef ALLOCRIG_RESULTS_JSON_READ_H
#define ALLOCRIG_RESULTS_JSON_READ_H

#include "results/json.h"

/* Returns an array of the JSON values in a file, plain or gzip. There is at least one; there are
 * more where outputs were joined end to end. */
cJSON *rig_json_read_values(const char *path, GError **error);

/* These follow keys joined by dots, as in "driver.calls", from an object that may be NULL. They
 * return NULL or NaN for what is missing, null or of another type. */
cJSON *rig_json_at(const cJSON *object, const char *keys);
const char *rig_json_text_at(const cJSON *object, const char *keys);
double rig_json_number_at(const cJSON *object, const char *keys);

/* Appends all the items of one array to another, leaving the first empty. */
void rig_json_move_items(cJSON *from, cJSON *to);

#endif
