/* The HTML report: one file that needs no network. C gathers its data as JSON, and page.js draws
 * it. */
#ifndef ALLOCRIG_REPORT_PAGE_H
#define ALLOCRIG_REPORT_PAGE_H

#include "replay/evaluate.h"
#include "results/json.h"

/* Returns {traces: [], results: []}. */
cJSON *rig_page_new(void);

/* Adds the section of one trace. The first job is the one that is diagnosed and mapped. `share` is
 * the number of traces on the page, which divide its size between them. */
bool rig_page_add_trace(cJSON *page, const rig_job *jobs, size_t job_count,
                        const rig_bounds_request *request, size_t share, GError **error);

/* Adds the rows of a result document, as the next point of the trends. */
void rig_page_add_results(cJSON *page, const char *name, const cJSON *document);

bool rig_page_write(const cJSON *page, const char *path, GError **error);

#endif
