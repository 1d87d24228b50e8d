/* A small timeline for the terminal. */
#ifndef ALLOCRIG_REPORT_SPARKLINE_H
#define ALLOCRIG_REPORT_SPARKLINE_H

#include "replay/evaluate.h"

/* Appends a line of live bytes, and one of reserved bytes for each job, all on one scale. The jobs
 * are of one trace. */
bool rig_describe_timelines(const rig_job *jobs, const rig_evaluation *evaluations, size_t count,
                            GString *text, GError **error);

#endif
