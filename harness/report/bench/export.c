/* Formats for trackers that keep a history. They drop Google Benchmark's counters, so here each
 * memory metric is a measure of its own. */
#include "report/bench/bench.h"
#include "results/json_read.h"

#include <math.h>

/* For each of them, less is better. */
static const struct {
    const char *name, *unit;
    const char *keys, *low_keys, *high_keys;
} measures[] = {
    {"latency", "ns/event", "timing.warm.median_ns", "timing.warm.low_ns", "timing.warm.high_ns"},
    {"cold-latency", "ns/event", "timing.cold.median_ns", "timing.cold.low_ns",
     "timing.cold.high_ns"},
    {"allocate-p99", "ns", "latency.allocate.p99_ns"},
    {"free-p99", "ns", "latency.free.p99_ns"},
    {"peak-live-bytes", "bytes", "peak_live_bytes"},
    {"peak-allocated-bytes", "bytes", "peak_allocated_bytes"},
    {"peak-reserved-bytes", "bytes", "peak_reserved_bytes"},
    {"stranded-bytes", "bytes", "fragmentation.stranded_bytes"},
    {"waste", "share", "fragmentation.waste"},
    {"driver-calls", "calls", "driver.calls"},
};

typedef struct {
    double value, low, high; /* Each may be NaN. */
} figure;

/* A replay that ended early has no figures: its low peak would look like progress. */
static figure figure_of(const cJSON *row, size_t measure) {
    if (rig_json_at(row, "oom") || rig_json_at(row, "crash"))
        return (figure){NAN, NAN, NAN};
    bool ranged = measures[measure].low_keys;
    return (figure){rig_json_number_at(row, measures[measure].keys),
                    ranged ? rig_json_number_at(row, measures[measure].low_keys) : NAN,
                    ranged ? rig_json_number_at(row, measures[measure].high_keys) : NAN};
}

cJSON *rig_export_github_action(const cJSON *document) {
    cJSON *entries = cJSON_CreateArray();
    for (const cJSON *row = rig_json_at(document, "results")->child; row; row = row->next) {
        for (size_t i = 0; i < G_N_ELEMENTS(measures); i++) {
            figure found = figure_of(row, i);
            if (isnan(found.value))
                continue;
            cJSON *entry = cJSON_CreateObject();
            cJSON_AddItemToArray(entries, entry);
            g_autofree char *name =
                g_strconcat(rig_json_text_at(row, "name"), " ", measures[i].name, NULL);
            rig_json_add_text(entry, "name", name);
            rig_json_add_text(entry, "unit", measures[i].unit);
            rig_json_add_real(entry, "value", found.value);
            g_autofree char *range = g_strdup_printf("%g to %g", found.low, found.high);
            if (!isnan(found.low))
                rig_json_add_text(entry, "range", range);
        }
    }
    return entries;
}

cJSON *rig_export_bencher(const cJSON *document) {
    cJSON *benchmarks = cJSON_CreateObject();
    for (const cJSON *row = rig_json_at(document, "results")->child; row; row = row->next) {
        g_autoptr(cJSON) benchmark = cJSON_CreateObject();
        for (size_t i = 0; i < G_N_ELEMENTS(measures); i++) {
            figure found = figure_of(row, i);
            if (isnan(found.value))
                continue;
            cJSON *metric = cJSON_AddObjectToObject(benchmark, measures[i].name);
            rig_json_add_real(metric, "value", found.value);
            if (isnan(found.low))
                continue;
            rig_json_add_real(metric, "lower_value", found.low);
            rig_json_add_real(metric, "upper_value", found.high);
        }
        if (benchmark->child)
            cJSON_AddItemToObject(benchmarks, rig_json_text_at(row, "name"),
                                  g_steal_pointer(&benchmark));
    }
    return benchmarks;
}
