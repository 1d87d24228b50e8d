/* The results of `dry-run` and `fit`, for people and as JSON. */
#ifndef ALLOCRIG_REPORT_DRY_RUN_VIEW_H
#define ALLOCRIG_REPORT_DRY_RUN_VIEW_H

#include "dry_run/fit.h"
#include "results/json.h"

void rig_describe_dry_run(const rig_dry_run_setup *setup, const rig_dry_run_result *result,
                          GString *text);
void rig_describe_fit(const rig_dry_run_setup *setup, const rig_fit_result *result, GString *text);

void rig_add_dry_run_rows(cJSON *document, const rig_dry_run_setup *setup,
                          const rig_dry_run_result *result);
void rig_add_fit_row(cJSON *document, const rig_dry_run_setup *setup, const rig_fit_result *result);

#endif
