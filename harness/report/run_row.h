/* The results of replays, as JSON rows and as a table. */
#ifndef ALLOCRIG_REPORT_RUN_ROW_H
#define ALLOCRIG_REPORT_RUN_ROW_H

#include "replay/evaluate.h"
#include "results/json.h"

/* Appends the row of `run`, which `bench` extends. */
cJSON *rig_add_run_row(cJSON *document, const rig_job *job, const rig_evaluation *evaluation);

/* Adds `program` and `ends_early`. */
void rig_json_add_recording_facts(cJSON *row, const rig_trace *trace);
/* Adds `recorded_oom`: null, or the request that the recorded program died of. */
void rig_json_add_recorded_oom(cJSON *row, const rig_trace *trace);

/* Appends the table for jobs of one trace, with the notes that are needed to read it rightly. */
void rig_describe_runs(const rig_job *jobs, const rig_evaluation *evaluations, size_t count,
                       GString *text);

/* Appends "LABEL, device N". */
void rig_describe_trace_name(const rig_trace *trace, GString *text);
/* Appends the innermost frames of an event's stack, one to a line. */
void rig_describe_stack(const rig_trace *trace, size_t event, const char *indent, GString *text);

#endif
