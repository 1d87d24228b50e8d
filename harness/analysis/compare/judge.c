#include "analysis/compare/judge.h"

#include "base/statistics.h"
#include "results/json_read.h"
#include "target/driver.h"

#include <math.h>

static const char reference_keys[] = "timing.reference_samples_ns";

/* The ways in which a replay, or the recorded program, can end early. */
static const struct {
    const char *key, *begun, *ended;
} failures[] = {
    {"crash", "the allocator now crashes", "the allocator no longer crashes"},
    {"oom", "it now runs out of memory", "it no longer runs out of memory"},
    {"recorded_oom", "the recorded program now runs out of memory",
     "the recorded program no longer runs out of memory"},
};

static bool is_timing(rig_metric_id metric) {
    return rig_metrics[metric].unit == RIG_IN_NS_PER_EVENT;
}

static bool check_samples(const cJSON *row, const char *keys, GError **error) {
    const cJSON *samples = rig_json_at(row, keys);
    const cJSON *references = rig_json_at(row, reference_keys);
    if (!samples)
        return true;
    bool valid = cJSON_IsArray(samples) &&
                 (!references || cJSON_GetArraySize(references) == cJSON_GetArraySize(samples));
    for (const cJSON *sample = samples->child; valid && sample; sample = sample->next)
        valid = cJSON_GetNumberValue(sample) > 0 && isfinite(sample->valuedouble);
    return valid ||
           rig_bad_input(error, "\"%s\" needs a positive number for each repetition", keys);
}

bool rig_check_row_figures(const cJSON *row, GError **error) {
    if (!rig_json_text_at(row, "trace_hash"))
        return rig_bad_input(error, "\"trace_hash\" is missing, or is not a string");
    for (size_t i = 0; i < G_N_ELEMENTS(failures); i++) {
        if (cJSON_IsBool(rig_json_at(row, failures[i].key)))
            return rig_bad_input(error, "\"%s\" must be null, or say what happened",
                                 failures[i].key);
    }
    for (rig_metric_id metric = 0; metric < RIG_METRICS; metric++) {
        const char *keys = rig_metrics[metric].keys;
        bool required = (metric == RIG_METRIC_LIVE || metric == RIG_METRIC_RESERVED) &&
                        !rig_json_at(row, "crash");
        double value = rig_json_number_at(row, keys);
        if (is_timing(metric)) {
            if (!check_samples(row, keys, error))
                return false;
        } else if ((required || rig_json_at(row, keys)) &&
                   !(value >= 0 || (value < 0 && metric == RIG_METRIC_WASTE))) {
            return rig_bad_input(error, "\"%s\" is missing, negative or not a number", keys);
        }
    }
    return check_samples(row, reference_keys, error);
}

static GArray *read_samples(const cJSON *row, const char *keys, bool relative) {
    GArray *values = g_array_new(false, false, sizeof(double));
    const cJSON *reference = cJSON_GetArrayItem(rig_json_at(row, reference_keys), 0);
    for (const cJSON *sample = cJSON_GetArrayItem(rig_json_at(row, keys), 0); sample;
         sample = sample->next) {
        double value = sample->valuedouble;
        if (relative && reference) {
            value /= reference->valuedouble;
            reference = reference->next;
        }
        g_array_append_val(values, value);
    }
    return values;
}

static const double *numbers(const GArray *values) {
    return (const double *)(const void *)values->data;
}

static double read_value(const cJSON *row, rig_metric_id metric) {
    if (!is_timing(metric))
        return rig_json_number_at(row, rig_metrics[metric].keys);
    g_autoptr(GArray) samples = read_samples(row, rig_metrics[metric].keys, false);
    if (samples->len || metric != RIG_METRIC_WARM_TIME)
        return rig_estimate_of(samples).median;
    double events_per_second = rig_json_number_at(row, "throughput.events_per_second");
    return events_per_second > 0 ? 1e9 / events_per_second : NAN;
}

static double lowest_p_value(size_t old_count, size_t new_count) {
    g_autofree double *ranks = g_new(double, old_count + new_count);
    for (size_t i = 0; i < old_count + new_count; i++)
        ranks[i] = (double)i;
    return rig_mann_whitney(ranks, old_count, ranks + old_count, new_count);
}

/* Repetitions in one process share the machine's state, which a second process does not. Dividing
 * each by the reference loop that ran beside it takes that state out. */
static unsigned test_timing(const rig_row_pair *pair, const char *keys, rig_metric_check *check) {
    bool relative =
        rig_json_at(pair->old_row, reference_keys) && rig_json_at(pair->new_row, reference_keys);
    g_autoptr(GArray) before = read_samples(pair->old_row, keys, relative);
    g_autoptr(GArray) after = read_samples(pair->new_row, keys, relative);
    if (before->len < 2 || after->len < 2)
        return RIG_TIMING_SINGLE;
    check->growth = rig_estimate_of(after).median / rig_estimate_of(before).median - 1;
    check->p_value = rig_mann_whitney(numbers(before), before->len, numbers(after), after->len);
    check->lowest_p_value = lowest_p_value(before->len, after->len);
    return 0;
}

static bool is_native(const cJSON *row) {
    return g_strcmp0(rig_json_text_at(row, "kind"), "native") == 0;
}

/* Growth on a target that this version does not know gets no tolerance. */
static bool is_real(const char *target) {
    g_autoptr(rig_target_spec) spec = rig_target_spec_parse(target, NULL);
    return spec && !spec->driver->simulated;
}

static rig_pairing find_pairing(const rig_row_pair *pair) {
    if (g_strcmp0(rig_json_text_at(pair->old_row, "trace_hash"),
                  rig_json_text_at(pair->new_row, "trace_hash")) != 0)
        return RIG_FRESH_TRACE;
    return is_real(pair->target) ? RIG_SAME_TRACE_REAL : RIG_SAME_TRACE_SIMULATED;
}

static bool ends_early(const cJSON *row) {
    const cJSON *flag = rig_json_at(row, "ends_early");
    return flag && !cJSON_IsFalse(flag);
}

static bool is_sound(const cJSON *row) {
    return row && !rig_json_at(row, "crash") && !ends_early(row);
}

/* A replay that stops early has the figures of only a part of its trace. */
static bool played_alike(const rig_row_pair *pair) {
    if (!is_sound(pair->old_row) || !is_sound(pair->new_row))
        return false;
    if (!rig_json_at(pair->old_row, "oom") && !rig_json_at(pair->new_row, "oom"))
        return true;
    return rig_json_at(pair->old_row, "oom") && rig_json_at(pair->new_row, "oom") &&
           !islessgreater(rig_json_number_at(pair->old_row, "oom.event"),
                          rig_json_number_at(pair->new_row, "oom.event"));
}

static unsigned find_absence(rig_metric_id metric, const rig_metric_check *check) {
    if (!isnan(check->old_value) == !isnan(check->new_value))
        return 0;
    if (!is_timing(metric))
        return RIG_MEMORY_ONE_SIDE;
    return isnan(check->new_value) ? RIG_TIMING_ONLY_OLD : RIG_TIMING_ONLY_NEW;
}

unsigned rig_measure_pair(rig_row_pair *pair, const rig_thresholds *thresholds, bool same_machine) {
    pair->pairing = find_pairing(pair);
    /* What a native allocator holds depends on the machine's kernel and libraries. */
    bool foreign_native = !same_machine && is_native(pair->new_row);
    unsigned doubts = 0;
    for (rig_metric_id metric = 0; metric < RIG_METRICS; metric++) {
        rig_metric_check *check = &pair->checks[metric];
        *check = (rig_metric_check){
            .old_value = read_value(pair->old_row, metric),
            .new_value = read_value(pair->new_row, metric),
            .threshold = rig_threshold_for(thresholds, metric, pair->pairing),
            .p_value = NAN,
            .adjusted_p_value = NAN,
        };
        check->growth =
            check->new_value == check->old_value ? 0 : check->new_value / check->old_value - 1;
        bool wanted = played_alike(pair) && isfinite(check->threshold.share);
        bool foreign = foreign_native && !is_timing(metric) && metric != RIG_METRIC_LIVE;
        check->gated = wanted && !isnan(check->growth) && !foreign;
        if (wanted)
            doubts |= find_absence(metric, check) | (foreign ? RIG_MEMORY_OTHER_MACHINE : 0);
        if (!is_timing(metric))
            continue;
        unsigned doubt = same_machine ? test_timing(pair, rig_metrics[metric].keys, check)
                                      : RIG_TIMING_OTHER_MACHINE;
        doubts |= check->gated ? doubt : 0;
        check->gated &= !doubt;
    }
    return doubts;
}

/* A share of a helper such as a shell is mere noise to its job, so each process of a fresh
 * recording may grow by as much as the largest may. */
static double least_base(const rig_row_pair *pair, rig_metric_id metric) {
    return metric == RIG_METRIC_LIVE && pair->pairing == RIG_FRESH_TRACE
               ? pair->largest_process_bytes
               : 0;
}

static rig_change judge_check(const rig_row_pair *pair, rig_metric_id metric, double alpha) {
    const rig_metric_check *check = &pair->checks[metric];
    if (!check->gated || (is_timing(metric) && check->adjusted_p_value >= alpha))
        return RIG_CHANGE_NONE;
    double before = is_timing(metric) ? 1 : check->old_value;
    double after = is_timing(metric) ? 1 + check->growth : check->new_value;
    double base = fmax(fmin(before, after), least_base(pair, metric));
    if (fabs(after - before) <= base * check->threshold.share + check->threshold.amount)
        return RIG_CHANGE_NONE;
    return after > before ? RIG_CHANGE_REGRESSED : RIG_CHANGE_IMPROVED;
}

static char *explain_check(const rig_row_pair *pair, rig_metric_id metric) {
    const rig_metric_check *check = &pair->checks[metric];
    GString *text = g_string_new(rig_metrics[metric].name);
    g_string_append(text, check->change == RIG_CHANGE_REGRESSED ? " grew by " : " fell by ");
    if (is_timing(metric))
        g_string_append_printf(text, "%s (p = %.2g)", rig_percent_text(fabs(check->growth)).text,
                               check->adjusted_p_value);
    else
        g_string_append(text,
                        rig_metric_text(metric, fabs(check->new_value - check->old_value)).text);
    g_string_append_printf(text, ", from %s to %s", rig_metric_text(metric, check->old_value).text,
                           rig_metric_text(metric, check->new_value).text);
    if (check->change == RIG_CHANGE_REGRESSED)
        g_string_append_printf(
            text, "; the threshold is %s%s", rig_threshold_text(metric, check->threshold).text,
            check->threshold.share > 0 && least_base(pair, metric) > check->old_value
                ? " of the largest process"
                : "");
    return g_string_free(text, false);
}

/* Keeps the reasons for the gravest change. */
static void record(rig_row_pair *pair, rig_change change, const char *reason) {
    if (change > pair->change)
        g_ptr_array_set_size(pair->reasons, 0);
    pair->change = MAX(pair->change, change);
    if (change == pair->change)
        g_ptr_array_add(pair->reasons, g_strdup(reason));
}

static void judge_failures(rig_row_pair *pair) {
    for (size_t i = 0; i < G_N_ELEMENTS(failures); i++) {
        bool before = rig_json_at(pair->old_row, failures[i].key);
        bool after = rig_json_at(pair->new_row, failures[i].key);
        if (before != after)
            record(pair, after ? RIG_CHANGE_REGRESSED : RIG_CHANGE_IMPROVED,
                   after ? failures[i].begun : failures[i].ended);
    }
    double before = rig_json_number_at(pair->old_row, "oom.event");
    double after = rig_json_number_at(pair->new_row, "oom.event");
    if (pair->pairing == RIG_FRESH_TRACE || !islessgreater(before, after))
        return;
    g_autofree char *reason = g_strdup_printf("it runs out of memory %s: at event %.0f, not %.0f",
                                              after < before ? "sooner" : "later", after, before);
    record(pair, after < before ? RIG_CHANGE_REGRESSED : RIG_CHANGE_IMPROVED, reason);
}

/* With nothing sound to compare, "no worse than before" would be no answer. */
static void judge_soundness(rig_row_pair *pair) {
    if (rig_json_at(pair->new_row, "crash"))
        record(pair, RIG_CHANGE_BROKEN,
               pair->old_row ? "the allocator crashes on both sides" : "the allocator crashes");
    if (ends_early(pair->old_row))
        record(pair, RIG_CHANGE_BROKEN, "the old recording was cut short; record it again");
    if (ends_early(pair->new_row))
        record(pair, RIG_CHANGE_BROKEN, "the new recording was cut short; record it again");
}

void rig_judge_pair(rig_row_pair *pair, double alpha) {
    if (!pair->new_row)
        record(pair, RIG_CHANGE_MISSING, "the new results do not have this row");
    else if (!pair->old_row)
        pair->change = RIG_CHANGE_ADDED;
    else
        judge_failures(pair);
    judge_soundness(pair);
    for (rig_metric_id metric = 0; metric < RIG_METRICS; metric++) {
        rig_metric_check *check = &pair->checks[metric];
        check->change = judge_check(pair, metric, alpha);
        if (check->change == RIG_CHANGE_NONE)
            continue;
        g_autofree char *reason = explain_check(pair, metric);
        record(pair, check->change, reason);
    }
}
