/* The data behind the page's map of blocks and its segments, cut down to a bounded size. */
#ifndef ALLOCRIG_REPORT_PAGE_DRAWINGS_H
#define ALLOCRIG_REPORT_PAGE_DRAWINGS_H

#include "replay/replay.h"
#include "results/json.h"

/* Adds `map`, `segments`, `stacks` and `frames`. The segments are those before `layout_event`. */
bool rig_page_add_drawings(cJSON *section, const rig_job *job, size_t layout_event, size_t share,
                           GError **error);

/* Appends an array of numbers. */
void rig_page_add_tuple(cJSON *array, const double *numbers, size_t count);

#endif
