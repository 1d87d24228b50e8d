/* The results of `bench`: as rows of our JSON, as tables, and in other tools' formats. */
#ifndef ALLOCRIG_REPORT_BENCH_BENCH_H
#define ALLOCRIG_REPORT_BENCH_BENCH_H

#include "bench/contest.h"
#include "results/json.h"

/* Appends a row for each allocator that ran. */
void rig_add_bench_rows(cJSON *document, const rig_contest *contest);

/* Appends the tables of speed and memory, of latency, and of scaling. */
void rig_describe_contest(const rig_contest *contest, GString *text);

/* These take a document of bench rows. */
cJSON *rig_export_github_action(const cJSON *document); /* For customSmallerIsBetter. */
cJSON *rig_export_bencher(const cJSON *document);       /* Bencher Metric Format. */

#endif
