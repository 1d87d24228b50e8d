#include "analysis/compare/compare.h"

#include "analysis/compare/judge.h"
#include "base/statistics.h"
#include "results/results.h"

#include <math.h>

static rig_row_pair *find_or_add_pair(rig_comparison *comparison, GHashTable *indexes,
                                      const cJSON *row) {
    rig_row_pair pair = {
        .trace = rig_json_text_at(row, "trace"),
        .allocator = rig_json_text_at(row, "allocator"),
        .target = rig_json_text_at(row, "target"),
        .device = (int)rig_json_number_at(row, "device"),
    };
    g_autofree char *key =
        g_strdup_printf("%d %zu %zu %s%s%s", pair.device, strlen(pair.trace),
                        strlen(pair.allocator), pair.trace, pair.allocator, pair.target);
    void *index = NULL;
    if (!g_hash_table_lookup_extended(indexes, key, NULL, &index)) {
        index = GUINT_TO_POINTER(comparison->pairs->len);
        g_hash_table_insert(indexes, g_steal_pointer(&key), index);
        pair.reasons = g_ptr_array_new_with_free_func(g_free);
        g_array_append_val(comparison->pairs, pair);
    }
    return rig_comparison_pair(comparison, GPOINTER_TO_UINT(index));
}

static bool add_rows(rig_comparison *comparison, GHashTable *indexes, const cJSON *results,
                     bool is_new, GError **error) {
    for (const cJSON *row = rig_json_at(results, "results")->child; row; row = row->next) {
        rig_row_pair *pair = find_or_add_pair(comparison, indexes, row);
        const cJSON **place = is_new ? &pair->new_row : &pair->old_row;
        bool added = *place ? rig_bad_input(error, "there are two such rows; give each trace a "
                                                   "--label of its own, and each shard once")
                            : rig_check_row_figures(row, error);
        if (!added)
            return rig_failed_at(
                error, "the %s results: %s, device %d, %s on %s: ", is_new ? "new" : "old",
                pair->trace, pair->device, pair->allocator, pair->target);
        *place = row;
    }
    return true;
}

/* Corrects the p-values of all gated timings as one family. Returns any rig_timing_doubt. */
static unsigned adjust_p_values(const rig_comparison *comparison, double alpha) {
    g_autoptr(GPtrArray) family = g_ptr_array_new();
    for (size_t i = 0; i < comparison->pairs->len; i++) {
        rig_metric_check *checks = rig_comparison_pair(comparison, i)->checks;
        for (size_t metric = 0; metric < RIG_METRICS; metric++) {
            if (checks[metric].gated && !isnan(checks[metric].p_value))
                g_ptr_array_add(family, &checks[metric]);
        }
    }
    g_autofree double *p_values = g_new(double, family->len + 1);
    for (size_t i = 0; i < family->len; i++)
        p_values[i] = ((rig_metric_check *)family->pdata[i])->p_value;
    rig_holm_adjust(p_values, family->len);
    unsigned doubts = 0;
    for (size_t i = 0; i < family->len; i++) {
        rig_metric_check *check = family->pdata[i];
        check->adjusted_p_value = p_values[i];
        doubts |= check->lowest_p_value * family->len >= alpha ? RIG_TIMING_TOO_FEW : 0;
    }
    return doubts;
}

static void note_doubts(GPtrArray *notes, unsigned doubts) {
    if (doubts & RIG_TIMING_SINGLE)
        g_ptr_array_add(notes, g_strdup("Single timings never fail the gate: allocrig bench makes "
                                        "ones that can."));
    if (doubts & RIG_TIMING_OTHER_MACHINE)
        g_ptr_array_add(notes, g_strdup("Timings from different machines never fail the gate."));
    if (doubts & RIG_TIMING_TOO_FEW)
        g_ptr_array_add(notes, g_strdup("Some timings have too few repetitions to be significant: "
                                        "raise --benchmark_repetitions."));
}

static void note_gaps(GPtrArray *notes, const cJSON *results, const char *side) {
    double missing = rig_json_number_at(results, "context.missing_shards");
    if (missing > 0)
        g_ptr_array_add(
            notes, g_strdup_printf("The %s results lack %.0f of their shards.", side, missing));
    if (cJSON_IsFalse(rig_json_at(results, "context.finished")))
        g_ptr_array_add(notes, g_strdup_printf("The %s results are of an unfinished run.", side));
}

static void note_pairings(const rig_comparison *comparison) {
    bool fresh = false;
    bool other_limit = false;
    for (size_t i = 0; i < comparison->pairs->len; i++) {
        const rig_row_pair *pair = rig_comparison_pair(comparison, i);
        if (!pair->old_row || !pair->new_row)
            continue;
        fresh |= pair->pairing == RIG_FRESH_TRACE;
        other_limit |= fmax(rig_json_number_at(pair->old_row, "limit_bytes"), -1) !=
                       fmax(rig_json_number_at(pair->new_row, "limit_bytes"), -1);
    }
    if (fresh)
        g_ptr_array_add(comparison->notes, g_strdup("Where the trace has changed, the program is "
                                                    "under test: the gate is on live bytes."));
    if (other_limit)
        g_ptr_array_add(comparison->notes, g_strdup("Some rows ran under different limits."));
}

static void clear_pair(void *pair) {
    g_ptr_array_unref(((rig_row_pair *)pair)->reasons);
}

rig_comparison *rig_compare_results(const cJSON *old_results, const cJSON *new_results,
                                    const rig_gate *gate, GError **error) {
    g_autoptr(rig_comparison) comparison = g_new0(rig_comparison, 1);
    comparison->pairs = g_array_new(false, false, sizeof(rig_row_pair));
    g_array_set_clear_func(comparison->pairs, clear_pair);
    comparison->notes = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GHashTable) indexes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    if (!add_rows(comparison, indexes, old_results, false, error) ||
        !add_rows(comparison, indexes, new_results, true, error))
        return NULL;

    unsigned doubts = 0;
    for (size_t i = 0; i < comparison->pairs->len; i++) {
        rig_row_pair *pair = rig_comparison_pair(comparison, i);
        bool same_machine = cJSON_Compare(rig_results_host(old_results, pair->old_row),
                                          rig_results_host(new_results, pair->new_row), true);
        doubts |= rig_measure_pair(pair, &gate->thresholds, same_machine);
    }
    doubts |= adjust_p_values(comparison, gate->alpha);
    for (size_t i = 0; i < comparison->pairs->len; i++) {
        rig_row_pair *pair = rig_comparison_pair(comparison, i);
        rig_judge_pair(pair, gate->alpha);
        comparison->counts[pair->change]++;
    }
    note_gaps(comparison->notes, old_results, "old");
    note_gaps(comparison->notes, new_results, "new");
    note_pairings(comparison);
    note_doubts(comparison->notes, doubts);
    return g_steal_pointer(&comparison);
}

void rig_comparison_free(rig_comparison *comparison) {
    g_array_unref(comparison->pairs);
    g_ptr_array_unref(comparison->notes);
    g_free(comparison);
}

const char *rig_change_name(rig_change change) {
    static const char *const names[] = {
        [RIG_CHANGE_NONE] = "unchanged",  [RIG_CHANGE_IMPROVED] = "improved",
        [RIG_CHANGE_ADDED] = "added",     [RIG_CHANGE_REGRESSED] = "regressed",
        [RIG_CHANGE_MISSING] = "missing",
    };
    return names[change];
}
