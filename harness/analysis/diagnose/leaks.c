/* Findings about memory that builds up from step to step. */
#include "analysis/diagnose/inquiry.h"
#include "analysis/diagnose/what_if.h"

/* A source that rose this often has shown a trend. With fewer rises it must be large as well. */
enum { TELLING_RISES = 4, TELLING_STEPS = TELLING_RISES + 1 };
/* A list of losses grows by a scalar a step, which PyTorch rounds up to this. */
enum { SCALAR_BYTES = 512 };

static const char leak_advice[] =
    "Find what keeps these tensors: a list, a cache, a running total or a stored exception. Keep "
    ".item() or .detach() rather than a tensor with its graph, and .clone() a slice so that it "
    "lets go of its base.";
static const char swelling_advice[] =
    "One tensor is made again a little larger in every step, as by torch.cat. Move the results to "
    "the CPU, or write them into a buffer of their final size.";
static const char collection_advice[] =
    "If a reference cycle holds them until the garbage collector runs, break it with del or a "
    "weakref; torch.utils.viz._cycles.warn_tensor_cycles() finds it. If a list does, keep less in "
    "it.";

typedef struct {
    rig_inquiry *inquiry;
    const rig_loop *loop;
    rig_growth *growths;
    uint32_t stacks;
} evidence;

static rig_growth add_up(const evidence *seen, rig_trend trend) {
    rig_growth total = {trend};
    for (uint32_t stack = 0; stack < seen->stacks; stack++) {
        const rig_growth *growth = &seen->growths[stack];
        if (growth->trend != trend)
            continue;
        total.rises = MAX(total.rises, growth->rises);
        total.bytes += growth->bytes;
        total.blocks += growth->blocks;
        total.bytes_per_step += growth->bytes_per_step;
    }
    return total;
}

static rig_finding *add_finding(const evidence *seen, rig_finding_kind kind,
                                const rig_growth *total) {
    rig_tally tally = rig_tally_new(seen->inquiry->trace);
    for (uint32_t stack = 0; stack < seen->stacks; stack++) {
        const rig_growth *growth = &seen->growths[stack];
        if (growth->trend == total->trend)
            rig_tally_add(&tally, rig_site_of_stack(seen->inquiry->sites, stack), growth->bytes,
                          growth->blocks);
    }
    rig_lines lines = rig_tally_finish(&tally);
    rig_finding *finding = rig_add_finding(seen->inquiry, kind, total->bytes, lines.items[0].site);
    finding->lines = lines;
    seen->inquiry->needless_bytes += total->bytes;
    return finding;
}

static bool advise(const evidence *seen, rig_finding *finding, rig_trend trend, const char *advice,
                   GError **error) {
    rig_outcome fixed;
    if (!rig_replay_without_trend(&seen->inquiry->unbounded_job, seen->loop, seen->growths, trend,
                                  &fixed, error))
        return false;
    rig_advise(seen->inquiry, finding, advice, &fixed);
    /* Waste that is small beside this finding, and goes with it, is no finding of its own. */
    if (finding->bytes > 2 * seen->inquiry->waste_bytes)
        rig_discount_waste(seen->inquiry, &fixed);
    return true;
}

/* Three rises count if they make a quarter of the peak; two, if half, and the run fails. */
static void dismiss_weak_trends(const evidence *seen) {
    const rig_inquiry *inquiry = seen->inquiry;
    rig_growth total = add_up(seen, RIG_PILES_UP);
    uint64_t peak_bytes = inquiry->trace->summary.peak_live_bytes;
    uint32_t needed = TELLING_RISES;
    if (total.rises < TELLING_RISES && total.bytes >= peak_bytes / 4)
        needed = inquiry->diagnosis->out_of_memory && total.bytes >= peak_bytes / 2 ? 2 : 3;
    for (uint32_t stack = 0; stack < seen->stacks; stack++) {
        rig_growth *growth = &seen->growths[stack];
        if (growth->trend == RIG_PILES_UP && growth->rises < needed)
            growth->trend = RIG_STEADY;
    }
}

static void describe_leak(const rig_inquiry *inquiry, rig_finding *finding, size_t steps) {
    g_autofree char *where = rig_where(inquiry, finding->site);
    GString *text = g_string_new(NULL);
    g_string_printf(text, "%s a step is never freed: %s over %s steps, made%s%s.",
                    SIZE(finding->bytes_per_step), SIZE(finding->bytes), COUNT(steps),
                    finding->lines.count > 1 ? " mostly" : "", *where ? where : " with no stack");
    if (inquiry->bound_bytes != RIG_UNLIMITED) {
        uint64_t room_bytes =
            rig_excess(inquiry->bound_bytes, inquiry->trace->summary.needed_bytes);
        finding->steps_left =
            inquiry->diagnosis->out_of_memory ? 0 : room_bytes / finding->bytes_per_step;
        if (!inquiry->diagnosis->out_of_memory)
            g_string_append_printf(text, " At most %s more steps fit in %s.",
                                   COUNT(finding->steps_left), SIZE(inquiry->bound_bytes));
    }
    finding->summary = g_string_free(text, false);
}

static bool report_leak(const evidence *seen, rig_trend trend, GError **error) {
    rig_growth total = add_up(seen, trend);
    if (total.bytes_per_step < 1 || !total.bytes)
        return true;
    uint64_t bytes_per_step = (uint64_t)(total.bytes_per_step + 0.5);
    if (total.bytes <= total.blocks * SCALAR_BYTES && bytes_per_step < 2 * SCALAR_BYTES) {
        rig_add_note(seen->inquiry, "Scalars pile up at %s a step, which is too little to matter.",
                     SIZE(bytes_per_step));
        return true;
    }
    if (trend == RIG_SWELLS && bytes_per_step <= SCALAR_BYTES)
        return true;
    rig_finding *finding = add_finding(seen, RIG_FINDING_LEAK, &total);
    finding->bytes_per_step = bytes_per_step;
    describe_leak(seen->inquiry, finding, seen->loop->marks.count);
    if (trend == RIG_PILES_UP)
        return advise(seen, finding, trend, leak_advice, error);
    finding->advice = g_strdup(swelling_advice);
    return true;
}

static void note_unseen_swelling(const evidence *seen) {
    uint64_t bytes_per_step = (uint64_t)(add_up(seen, RIG_SWELLS_UNSEEN).bytes_per_step + 0.5);
    if (bytes_per_step > SCALAR_BYTES)
        rig_add_note(seen->inquiry,
                     "Live tensors get larger by %s a step. Record stacks to tell results that "
                     "torch.cat gathers from a key-value cache or a growing batch.",
                     SIZE(bytes_per_step));
}

static bool report_collections(const evidence *seen, GError **error) {
    rig_growth total = add_up(seen, RIG_COLLECTED);
    uint64_t peak_bytes = seen->inquiry->trace->summary.peak_live_bytes;
    total.bytes = MIN(total.bytes, peak_bytes);
    if (total.bytes < MAX(RIG_MIB, peak_bytes / 10))
        return true;
    rig_finding *finding = add_finding(seen, RIG_FINDING_DELAYED_FREE, &total);
    g_autofree char *where = rig_where(seen->inquiry, finding->site);
    finding->summary = g_strdup_printf(
        "Up to %s of tensors%s outlive their steps and then go all at once, as when the garbage "
        "collector runs.",
        SIZE(total.bytes), where);
    return advise(seen, finding, RIG_COLLECTED, collection_advice, error);
}

static bool examine_loop(rig_inquiry *inquiry, const rig_loop *loop, GError **error) {
    if (loop->marks.count == 0)
        return true;
    g_autofree rig_growth *growths =
        rig_measure_growth(inquiry->trace, inquiry->sites, loop, error);
    if (!growths)
        return false;
    evidence seen = {inquiry, loop, growths, rig_stacks_count(inquiry->trace->stacks)};
    dismiss_weak_trends(&seen);
    note_unseen_swelling(&seen);
    return report_leak(&seen, RIG_PILES_UP, error) && report_leak(&seen, RIG_SWELLS, error) &&
           report_collections(&seen, error);
}

bool rig_find_growth(rig_inquiry *inquiry, GError **error) {
    rig_diagnosis *diagnosis = inquiry->diagnosis;
    if (inquiry->trace->recording.state_only)
        return true;
    g_auto(rig_loops) loops = {0};
    if (!rig_find_loops(inquiry->trace, inquiry->sites, &loops, error) ||
        !examine_loop(inquiry, &loops.main, error) || !examine_loop(inquiry, &loops.last, error))
        return false;
    diagnosis->steps = loops.main.marks.count;
    diagnosis->steps_marked = loops.main.marked;
    if (loops.main.by_size && diagnosis->findings.count)
        rig_add_note(inquiry,
                     "The steps were found from sizes alone. If the history is one pass of a "
                     "model, they are its layers, and what builds up is its activations.");
    bool told =
        diagnosis->steps >= TELLING_STEPS || rig_diagnosis_find(diagnosis, RIG_FINDING_LEAK);
    diagnosis->history = told ? RIG_HISTORY_ENOUGH : RIG_HISTORY_TOO_SHORT;
    return true;
}
