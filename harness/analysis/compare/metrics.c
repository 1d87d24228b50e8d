#include "analysis/compare/metrics.h"

#include <math.h>

#define OFF INFINITY

/* Two recordings of one program can differ by 6% in reserved bytes, so a fresh trace is judged by
 * its live bytes alone. */
const rig_metric rig_metrics[RIG_METRICS] = {
    {"peak_live_bytes", "peak_live_bytes", RIG_IN_BYTES, {0, 0, 0.01}},
    {"peak_requested_bytes", "peak_requested_bytes", RIG_IN_BYTES, {0, 0.05, OFF}},
    {"peak_allocated_bytes", "peak_allocated_bytes", RIG_IN_BYTES, {0, 0.05, OFF}},
    {"peak_reserved_bytes", "peak_reserved_bytes", RIG_IN_BYTES, {0, 0.05, OFF}},
    {"final_reserved_bytes", "final_reserved_bytes", RIG_IN_BYTES, {0, OFF, OFF}},
    {"stranded_bytes", "fragmentation.stranded_bytes", RIG_IN_BYTES, {OFF, OFF, OFF}},
    {"waste", "fragmentation.waste", RIG_IN_SHARES, {OFF, OFF, OFF}},
    {"driver_calls", "driver.calls", RIG_IN_CALLS, {OFF, OFF, OFF}},
    {"warm_time", "timing.warm.samples_ns", RIG_IN_NS_PER_EVENT, {0.1, 0.1, OFF}},
    {"cold_time", "timing.cold.samples_ns", RIG_IN_NS_PER_EVENT, {OFF, OFF, OFF}},
};

static bool parse_threshold(rig_metric_unit unit, const char *text, rig_threshold *threshold,
                            GError **error) {
    *threshold = (rig_threshold){.given = true};
    char *end = NULL;
    double number = g_ascii_strtod(text, &end);
    bool is_number = end != text && isfinite(number) && number >= 0;
    end += strspn(end, " ");
    uint64_t bytes = 0;
    if (g_ascii_strcasecmp(text, "off") == 0)
        threshold->share = OFF;
    else if (is_number && strcmp(end, "%") == 0)
        *(unit == RIG_IN_SHARES ? &threshold->amount : &threshold->share) = number / 100;
    else if (is_number && !*end && number > 0 && number < 1)
        return rig_bad_input(error, "for a share of the old value, write %g%%", 100 * number);
    else if (is_number && !*end && (number == 0 || unit == RIG_IN_CALLS))
        threshold->amount = number;
    else if (unit == RIG_IN_BYTES && rig_parse_size(text, &bytes, NULL))
        threshold->amount = (double)bytes;
    else
        return rig_bad_input(error, "'%s' is not a percentage such as 5%%, %sor off", text,
                             unit == RIG_IN_BYTES ? "a size such as 2MiB, " : "");
    return true;
}

bool rig_thresholds_set(rig_thresholds *thresholds, const char *metric, const char *value,
                        GError **error) {
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (size_t i = 0; i < RIG_METRICS; i++) {
        if (strcmp(rig_metrics[i].name, metric) == 0)
            return parse_threshold(rig_metrics[i].unit, value, &thresholds->of[i], error) ||
                   rig_failed_at(error, "%s: ", metric);
        g_ptr_array_add(names, (char *)rig_metrics[i].name);
    }
    rig_unknown_name("metric", metric, names, error);
    return false;
}

bool rig_thresholds_set_all(rig_thresholds *thresholds, const cJSON *object, GError **error) {
    if (object && !cJSON_IsObject(object))
        return rig_bad_input(error, "thresholds: write an object, as in {\"warm_time\": \"10%%\"}");
    for (const cJSON *item = object ? object->child : NULL; item; item = item->next) {
        g_autofree char *value =
            cJSON_IsString(item) ? g_strdup(item->valuestring) : cJSON_PrintUnformatted(item);
        if (!rig_thresholds_set(thresholds, item->string, value, error))
            return rig_failed_at(error, "thresholds: ");
    }
    return true;
}

rig_threshold rig_threshold_for(const rig_thresholds *thresholds, rig_metric_id metric,
                                rig_pairing pairing) {
    return thresholds->of[metric].given
               ? thresholds->of[metric]
               : (rig_threshold){.share = rig_metrics[metric].allowed_share[pairing]};
}

rig_short_text rig_metric_text(rig_metric_id metric, double value) {
    rig_metric_unit unit = rig_metrics[metric].unit;
    if (unit == RIG_IN_NS_PER_EVENT)
        return rig_duration_text(value / 1e9);
    if (unit == RIG_IN_SHARES || isnan(value))
        return rig_percent_text(value);
    uint64_t whole = (uint64_t)CLAMP(value, 0, (double)RIG_MAX_BYTES);
    return unit == RIG_IN_BYTES ? rig_size_text(whole) : rig_count_text(whole);
}

rig_short_text rig_threshold_text(rig_metric_id metric, rig_threshold threshold) {
    if (threshold.amount > 0)
        return rig_metric_text(metric, threshold.amount);
    rig_short_text text = {"off"};
    if (isfinite(threshold.share))
        g_snprintf(text.text, sizeof text.text, "%g%%", 100 * threshold.share);
    return text;
}
