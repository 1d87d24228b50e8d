/* The figures that `compare` judges, and how far each may grow. */
#ifndef ALLOCRIG_ANALYSIS_COMPARE_METRICS_H
#define ALLOCRIG_ANALYSIS_COMPARE_METRICS_H

#include "base/text.h"

#include <cJSON.h>

/* For each of them, less is better. */
typedef enum {
    RIG_METRIC_LIVE,
    RIG_METRIC_REQUESTED,
    RIG_METRIC_ALLOCATED,
    RIG_METRIC_RESERVED,
    RIG_METRIC_FINAL_RESERVED,
    RIG_METRIC_STRANDED,
    RIG_METRIC_WASTE,
    RIG_METRIC_DRIVER_CALLS,
    RIG_METRIC_WARM_TIME,
    RIG_METRIC_COLD_TIME,
    RIG_METRICS,
} rig_metric_id;

typedef enum { RIG_IN_BYTES, RIG_IN_SHARES, RIG_IN_CALLS, RIG_IN_NS_PER_EVENT } rig_metric_unit;

/* What two rows have in common decides which differences mean something. */
typedef enum {
    RIG_SAME_TRACE_SIMULATED,
    RIG_SAME_TRACE_REAL, /* A real device, or a native allocator, has noise of its own. */
    RIG_FRESH_TRACE,
    RIG_PAIRINGS,
} rig_pairing;

typedef struct {
    const char *name;
    const char *keys; /* Where a row has it. For a timing, that is its samples. */
    rig_metric_unit unit;
    double allowed_share[RIG_PAIRINGS]; /* By default. Infinite where it is only shown. */
} rig_metric;

extern const rig_metric rig_metrics[RIG_METRICS];

/* Growth of up to `share` of the old value, plus `amount`, passes. */
typedef struct {
    bool given;
    double share, amount;
} rig_threshold;

/* All zeroes leaves every metric at its default. */
typedef struct {
    rig_threshold of[RIG_METRICS];
} rig_thresholds;

/* `value` is a percentage, an amount in the metric's unit, or "off". */
bool rig_thresholds_set(rig_thresholds *thresholds, const char *metric, const char *value,
                        GError **error);
/* Sets each metric in a JSON object, which may be NULL. */
bool rig_thresholds_set_all(rig_thresholds *thresholds, const cJSON *object, GError **error);

rig_threshold rig_threshold_for(const rig_thresholds *thresholds, rig_metric_id metric,
                                rig_pairing pairing);

/* "20.0 MiB", "3.1%", "1,204", "7.8 ns", or "-" for NaN. */
rig_short_text rig_metric_text(rig_metric_id metric, double value);
/* As a user would type it. */
rig_short_text rig_threshold_text(rig_metric_id metric, rig_threshold threshold);

#endif
