#include "base/table.h"
#include "base/text.h"
#include "report/dry_run_view.h"

enum { MAX_READS_SHOWN = 6, BAR_WIDTH = 30 };

/* With less than this to spare, what a card loses to loaded kernels and a display can decide. */
#define THIN_MARGIN_BYTES (512 * RIG_MIB)

static void describe_card(const rig_dry_run_setup *setup, GString *text) {
    g_string_append_printf(text, "a virtual %s of %s (simulated)", setup->card->name,
                           rig_size_text(setup->total_bytes).text);
}

static void describe_margin(const rig_dry_run_setup *setup, uint64_t used_bytes, GString *text) {
    uint64_t spare_bytes = setup->total_bytes - MIN(used_bytes, setup->total_bytes);
    g_string_append_printf(text, "%s of the card to spare", rig_size_text(spare_bytes).text);
    if (spare_bytes < THIN_MARGIN_BYTES)
        g_string_append_printf(text, ", if the context takes no more than %s (--overhead)",
                               rig_size_text(setup->overhead_bytes).text);
}

static void describe_failure(const rig_gpu_use *use, GString *text) {
    const rig_trace *trace = use->trace;
    size_t event = 0;
    while (event < trace->events.count && trace->events.items[event].kind != RIG_EVENT_FAILED)
        event++;
    g_string_append(text, "It does not fit");
    if (use->certainty == RIG_UPPER_BOUND)
        g_string_append(text, " with the largest shapes that its data could give");
    else if (use->certainty == RIG_UNSURE)
        g_string_append(text, " as it ran here, and may go another way with real values");
    if (event < trace->events.count)
        g_string_append_printf(
            text, ": a request for %s failed%s",
            rig_size_text(trace->events.items[event].bytes).text,
            trace->summary.fatal_event == event ? "" : ", though the program went on");
    g_string_append(text, ". The peaks are those that it reached.\n");
}

static void describe_verdict(const rig_dry_run_setup *setup, const rig_gpu_use *use,
                             GString *text) {
    if (use->out_of_memory) {
        describe_failure(use, text);
    } else if (use->cut_short) {
        g_string_append(text,
                        "It is not known whether it fits: the program did not run to its end.\n");
    } else if (use->crowded) {
        g_string_append(text, "It is not known whether it fits: processes share a GPU, and their "
                              "peaks add up to more than it has.\n");
    } else {
        g_string_append(text, use->certainty == RIG_UNSURE
                                  ? "It is not known whether it fits: it may go another way with "
                                    "real values. What ran left "
                              : use->stopped_after_steps ? "It fits so far, with "
                                                         : "It fits, with ");
        describe_margin(setup, use->peak_used_bytes, text);
        g_string_append(text, ".\n");
    }
}

static void describe_grounds(const rig_gpu_use *use, GString *text) {
    if (use->stopped_after_steps)
        g_string_append_printf(
            text,
            "It was stopped after %s optimizer step%s. Later phases, such as evaluation or a "
            "longer batch,\nwere not seen; --steps all runs to the end.\n",
            rig_count_text(use->stopped_after_steps).text,
            use->stopped_after_steps == 1 ? "" : "s");
    for (unsigned i = 0; i < use->estimates->len; i++)
        g_string_append_printf(text, "Estimate: %s.\n", (const char *)use->estimates->pdata[i]);
    if (use->reads->len)
        g_string_append(text, "Nothing was computed, so these lines did not get real values:\n");
    for (unsigned i = 0; i < MIN(use->reads->len, MAX_READS_SHOWN); i++) {
        const rig_read *read = use->reads->pdata[i];
        g_autofree char *name = g_path_get_basename(read->file);
        if (read->line)
            g_string_append_printf(text, "  %s:%u in ", name, read->line);
        else
            g_string_append_printf(text, "  %s%s", *read->file ? name : "",
                                   *read->file ? " at " : "");
        g_string_append_printf(text, "%s %s\n", read->function, read->kind->meaning);
    }
    if (use->reads->len > MAX_READS_SHOWN)
        g_string_append_printf(text, "  and %u more, which --json lists\n",
                               use->reads->len - MAX_READS_SHOWN);
}

/* The one that decides the verdict. */
static const rig_gpu_use *worst_use(const GPtrArray *uses) {
    const rig_gpu_use *worst = uses->pdata[0];
    for (unsigned i = 1; i < uses->len; i++) {
        const rig_gpu_use *use = uses->pdata[i];
        int order = rig_compare(use->out_of_memory, worst->out_of_memory);
        order = order ? order
                      : rig_compare(use->certainty == RIG_UNSURE, worst->certainty == RIG_UNSURE);
        order = order ? order : rig_compare(use->peak_used_bytes, worst->peak_used_bytes);
        worst = order > 0 ? use : worst;
    }
    return worst;
}

static const char *fits_text(bool out_of_memory, rig_certainty certainty) {
    return out_of_memory ? "no" : certainty == RIG_UNSURE ? "unknown" : "yes";
}

void rig_describe_dry_run(const rig_dry_run_setup *setup, const rig_dry_run_result *result,
                          GString *text) {
    const rig_gpu_use *worst = worst_use(result->uses);
    g_string_append_printf(text, "%s on ", worst->trace->label);
    describe_card(setup, text);
    if (setup->world_size)
        g_string_append_printf(text, ", as rank 0 of %u", setup->world_size);
    g_string_append_c(text, '\n');

    g_autoptr(rig_table) table = rig_table_new("rrrrll");
    rig_table_add(table, "GPU", "peak live", "peak reserved", "of the card", "fits", "certainty");
    for (unsigned i = 0; i < result->uses->len; i++) {
        const rig_gpu_use *use = result->uses->pdata[i];
        rig_table_add(table, rig_count_text((uint64_t)use->gpu).text,
                      rig_size_text(use->trace->summary.peak_live_bytes).text,
                      rig_size_text(use->trace->recording.peak_reserved_bytes).text,
                      rig_size_text(use->peak_used_bytes).text,
                      fits_text(use->out_of_memory, use->certainty),
                      rig_certainty_name(use->certainty));
    }
    rig_table_render(table, "  ", text);
    describe_verdict(setup, worst, text);
    describe_grounds(worst, text);
}

static void describe_tries(const rig_dry_run_setup *setup, const rig_fit_result *result,
                           GString *text) {
    g_autoptr(rig_table) table = rig_table_new("rrrll");
    rig_table_add(table, "value", "peak live", "peak reserved", "of the card", "fits");
    for (size_t i = 0; i < result->tries.count; i++) {
        const rig_try *each = &result->tries.items[i];
        if (each->out_of_memory) {
            rig_table_add(table, rig_count_text(each->value).text, "-", "-", "out of memory", "no");
            continue;
        }
        char bar[BAR_WIDTH + 1] = "";
        memset(bar, '.', BAR_WIDTH);
        memset(bar, '#',
               (size_t)(BAR_WIDTH *
                        MIN((double)each->peak_used_bytes / (double)setup->total_bytes, 1)));
        rig_table_add(
            table, rig_count_text(each->value).text, rig_size_text(each->peak_live_bytes).text,
            rig_size_text(each->peak_reserved_bytes).text, bar, fits_text(false, each->certainty));
    }
    rig_table_render(table, "  ", text);
}

void rig_describe_fit(const rig_dry_run_setup *setup, const rig_fit_result *result, GString *text) {
    const rig_gpu_use *worst = worst_use(result->run.uses);
    g_string_append_printf(text, "%s on ", worst->trace->label);
    describe_card(setup, text);
    g_string_append_c(text, '\n');
    describe_tries(setup, result, text);
    if (result->largest == RIG_UNKNOWN) {
        g_string_append(text, "Nothing in the range fits");
    } else {
        g_string_append_printf(text,
                               worst->certainty == RIG_UNSURE
                                   ? "The largest value that ran is %s, with "
                                   : "The largest value that fits is %s, with ",
                               rig_count_text(result->largest).text);
        describe_margin(setup, worst->peak_used_bytes, text);
    }
    g_string_append_printf(text, ". Certainty: %s.\n", rig_certainty_name(result->certainty));
    describe_grounds(worst, text);
}
