/* The judging of one pair of rows. It takes two steps, because significance depends on all rows. */
#ifndef ALLOCRIG_ANALYSIS_COMPARE_JUDGE_H
#define ALLOCRIG_ANALYSIS_COMPARE_JUDGE_H

#include "analysis/compare/compare.h"

/* Fails if a figure is of the wrong type or range, so that a damaged file cannot pass the gate. */
bool rig_check_row_figures(const cJSON *row, GError **error);

/* Fills in the pairing and the checks, but for their adjusted p-values and changes. Returns the
 * rig_doubt flags that apply. */
unsigned rig_measure_pair(rig_row_pair *pair, const rig_thresholds *thresholds, bool same_machine);

/* Fills in the changes and the reasons. */
void rig_judge_pair(rig_row_pair *pair, double alpha);

#endif
