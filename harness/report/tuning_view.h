/* The result of `tune`, as JSON rows and in words. */
#ifndef ALLOCRIG_REPORT_TUNING_VIEW_H
#define ALLOCRIG_REPORT_TUNING_VIEW_H

#include "analysis/tune/tuning.h"
#include "results/json.h"

/* Appends one row for each trace. */
void rig_add_tuning_rows(cJSON *document, const rig_tuning *tuning);

void rig_describe_tuning(const rig_tuning *tuning, GString *text);

/* Returns the answer in one sentence. */
char *rig_tuning_headline(const rig_tuning *tuning);

/* Returns the shell command that puts a setting into effect. */
char *rig_export_line(const char *conf);

#endif
