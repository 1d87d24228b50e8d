/* Finds which old row each new row is to be judged against. */
#ifndef ALLOCRIG_ANALYSIS_COMPARE_PAIRING_H
#define ALLOCRIG_ANALYSIS_COMPARE_PAIRING_H

#include "analysis/compare/compare.h"

/* Fills in the comparison's pairs, with their names and rows. Fails on a damaged or repeated row.
 */
bool rig_pair_rows(rig_comparison *comparison, const cJSON *old_results, const cJSON *new_results,
                   GError **error);

#endif
