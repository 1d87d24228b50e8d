/* The terminal's view of `bench`. */
#include "base/table.h"
#include "base/statistics.h"
#include "base/text.h"
#include "report/bench/bench.h"
#include "report/release_view.h"
#include "report/run_row.h"

#include <math.h>

static rig_short_text ns_text(double ns) {
    return rig_duration_text(ns / 1e9);
}

static rig_short_text interval_text(rig_estimate estimate) {
    rig_short_text text = {"-"};
    if (!isnan(estimate.low))
        g_snprintf(text.text, sizeof text.text, "-%.1f%% +%.1f%%",
                   100 * (1 - estimate.low / estimate.median),
                   100 * (estimate.high / estimate.median - 1));
    return text;
}

static const char *remark_on(const rig_entrant *entrant) {
    const rig_evaluation *evaluation = &entrant->evaluation;
    if (evaluation->ending.kind != RIG_FINISHED)
        return evaluation->ending.text;
    if (evaluation->outcome.oom_event != RIG_NO_EVENT)
        return "out of memory: figures up to there";
    return entrant->job.trace->recording.starts_late && !evaluation->outcome.restored
               ? "started empty"
               : "";
}

static void add_summary_row(rig_table *table, const rig_entrant *entrant) {
    const rig_usage *peak = &entrant->evaluation.outcome.peak;
    const rig_series *series = rig_entrant_series(entrant, 0);
    rig_estimate warm = rig_estimate_of(series->warm_ns);
    rig_table_add(table, entrant->job.allocator->text,
                  rig_allocator_kind_name(entrant->job.allocator->table.kind),
                  rig_size_text(peak->reserved_bytes).text,
                  rig_percent_text(rig_waste(peak->requested_bytes, peak->reserved_bytes)).text,
                  rig_rate_text(1e9 / warm.median).text, ns_text(warm.median).text,
                  interval_text(warm).text, ns_text(rig_estimate_of(series->cold_ns).median).text,
                  remark_on(entrant));
}

/* The clock counts whole nanoseconds at best. */
static rig_short_text latency_text(uint64_t ns) {
    rig_short_text text = ns_text((double)ns);
    if (ns < 1000)
        g_snprintf(text.text, sizeof text.text, "%u ns", (unsigned)ns);
    return text;
}

static char *percentiles_text(const rig_percentiles *percentiles) {
    const uint64_t values[] = {percentiles->p50_ns, percentiles->p99_ns, percentiles->p999_ns,
                               percentiles->max_ns};
    GString *text = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(values); i++)
        g_string_append_printf(text, " %8s",
                               percentiles->calls ? latency_text(values[i]).text : "-");
    return g_string_free(text, false);
}

static void describe_latency(const rig_contest *contest, GString *text) {
    g_autoptr(rig_table) table = rig_table_new("lrr");
    rig_table_add(table, "latency", "alloc p50      p99    p99.9      max",
                  "free p50      p99    p99.9      max");
    bool any = false;
    for (const rig_entrant *entrant = contest->entrants;
         entrant < contest->entrants + contest->count; entrant++) {
        if (entrant->latency.allocate.calls == 0)
            continue;
        g_autofree char *allocations = percentiles_text(&entrant->latency.allocate);
        g_autofree char *frees = percentiles_text(&entrant->latency.free);
        rig_table_add(table, entrant->job.allocator->text, allocations, frees);
        any = true;
    }
    if (!any)
        return;
    g_string_append_c(text, '\n');
    rig_table_render(table, "  ", text);
}

static void add_scaling_rows(rig_table *table, const rig_entrant *entrant) {
    if (entrant->series->len == 1)
        rig_table_add(table, entrant->job.allocator->text, "", "", "", "", "not thread-safe");
    for (size_t i = 1; i < entrant->series->len; i++) {
        const rig_series *series = rig_entrant_series(entrant, i);
        rig_estimate warm = rig_estimate_of(series->warm_ns);
        double speedup =
            rig_estimate_of(rig_entrant_series(entrant, 1)->warm_ns).median / warm.median;
        g_autofree char *gain = isnan(speedup) ? g_strdup("-") : g_strdup_printf("%.2fx", speedup);
        rig_table_add(table, entrant->job.allocator->text, rig_count_text(series->threads).text,
                      rig_rate_text(1e9 / warm.median).text, interval_text(warm).text, gain, "");
    }
}

static void describe_scaling(const rig_contest *contest, GString *text) {
    g_autoptr(rig_table) table = rig_table_new("lrrrrl");
    rig_table_add(table, "scaling", "copies", "events", "95% interval", "speed-up", "");
    for (size_t i = 0; i < contest->count; i++) {
        if (contest->entrants[i].evaluated)
            add_scaling_rows(table, &contest->entrants[i]);
    }
    g_string_append_c(text, '\n');
    rig_table_render(table, "  ", text);
}

void rig_describe_contest(const rig_contest *contest, GString *text) {
    g_autoptr(rig_table) table = rig_table_new("llrrrrrrl");
    rig_table_add(table, "allocator", "kind", "peak reserved", "waste", "events", "warm",
                  "95% interval", "cold", "");
    bool any = false;
    for (size_t i = 0; i < contest->count; i++) {
        if (contest->entrants[i].evaluated)
            add_summary_row(table, &contest->entrants[i]);
        any |= contest->entrants[i].evaluated;
    }
    if (!any)
        return;
    const rig_job *job = &contest->entrants[0].job;
    rig_describe_trace_name(job->trace, text);
    g_string_append_printf(text, " on %s%s: %s allocations", job->target->text,
                           job->target->driver->simulated ? " (simulated)" : "",
                           rig_count_text(job->trace->summary.allocations).text);
    double harness_ns = rig_contest_harness_ns(contest);
    if (!isnan(harness_ns))
        g_string_append_printf(text, "; times are per event, and %s of each is the harness's",
                               ns_text(harness_ns).text);
    g_string_append_c(text, '\n');
    rig_table_render(table, "  ", text);
    g_autofree rig_job *jobs = g_new(rig_job, contest->count);
    for (size_t i = 0; i < contest->count; i++)
        jobs[i] = contest->entrants[i].job;
    rig_describe_releases(jobs, contest->count, text);
    describe_latency(contest, text);
    if (contest->with_threads)
        describe_scaling(contest, text);
}
