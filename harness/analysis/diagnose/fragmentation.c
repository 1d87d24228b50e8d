/* The finding about reserved memory that cannot be used, and the settings that win it back. */
#include "analysis/diagnose/inquiry.h"
#include "replay/evaluate.h"

/* Less waste than this is the cache at work. */
#define LEAST_WASTE_BYTES (128 * RIG_MIB)
/* A fifth of the peak is a finding, or a tenth if that is this much. */
#define LARGE_WASTE_BYTES (2 * RIG_GIB)

enum { MANY_STREAMS = 8 };

/* In the order in which they are tried. The empty one undoes a recorded setting that does harm. */
static const char *const confs[] = {"expandable_segments:True", "", "roundup_power2_divisions:4",
                                    "max_split_size_mb:256"};

typedef struct {
    const char *conf;
    uint64_t peak_reserved_bytes;
    rig_fit fit;
} trial;

static bool is_material(uint64_t waste_bytes, uint64_t reserved_bytes) {
    return waste_bytes >= MAX(LEAST_WASTE_BYTES, reserved_bytes / 5) ||
           waste_bytes >= MAX(LARGE_WASTE_BYTES, reserved_bytes / 10);
}

/* Waste that lies in one segment with room for any request is a heap of a fixed size that has yet
 * to fill. A late history may have inherited such a segment from a request that it never shows. */
static bool is_room_to_grow(const rig_inquiry *inquiry) {
    const rig_moment *peak = &inquiry->diagnosis->peak;
    if (inquiry->trace->recording.starts_late ||
        peak->pinned[0].bytes < inquiry->waste_bytes - inquiry->waste_bytes / 10)
        return false;
    for (size_t i = 0; i < inquiry->trace->events.count; i++) {
        const rig_event *event = &inquiry->trace->events.items[i];
        if (event->kind == RIG_EVENT_ALLOC && event->bytes > peak->split.largest_free_bytes / 2)
            return false;
    }
    return true;
}

static bool peak_of(const rig_job *job, uint64_t *peak_reserved_bytes, GError **error) {
    g_autoptr(rig_replay) replay = rig_replay_open(job, error);
    if (!replay)
        return false;
    rig_replay_race(replay, SIZE_MAX);
    rig_outcome outcome;
    bool done = rig_replay_outcome(replay, &outcome, error);
    *peak_reserved_bytes =
        outcome.oom_event == RIG_NO_EVENT ? outcome.peak.reserved_bytes : RIG_UNKNOWN;
    return done;
}

static bool try_conf(const rig_inquiry *inquiry, trial *result, GError **error) {
    g_autofree char *text = g_strconcat("torch,", result->conf, NULL);
    g_autoptr(rig_allocator_spec) spec = rig_allocator_spec_parse(text, error);
    if (!spec)
        return false;
    if (rig_allocator_specs_agree(spec, inquiry->job.allocator))
        return true;
    rig_job job = inquiry->unbounded_job;
    job.allocator = spec;
    if (!peak_of(&job, &result->peak_reserved_bytes, error))
        return false;
    if (!inquiry->diagnosis->out_of_memory)
        return true;
    job.bounds = inquiry->diagnosis->bounds;
    rig_evaluation evaluation;
    bool done = rig_evaluate_memory(&job, &evaluation, error);
    result->fit = evaluation.fit;
    return done;
}

/* The best is one that fits, and then the one that reserves least. The search ends at one that
 * leaves little more to gain. */
static bool find_best_conf(const rig_inquiry *inquiry, trial *best, GError **error) {
    const rig_usage *peak = &inquiry->unbounded.outcome.peak;
    uint64_t good_bytes =
        peak->requested_bytes + rig_excess(peak->reserved_bytes, peak->requested_bytes) / 2;
    bool must_fit = inquiry->diagnosis->out_of_memory;
    *best = (trial){NULL, RIG_UNKNOWN, RIG_DOES_NOT_FIT};
    for (size_t i = 0; i < G_N_ELEMENTS(confs); i++) {
        trial next = {confs[i], RIG_UNKNOWN, RIG_DOES_NOT_FIT};
        if (!try_conf(inquiry, &next, error))
            return false;
        bool fits = next.fit == RIG_FITS;
        if (fits || next.peak_reserved_bytes < best->peak_reserved_bytes)
            *best = next;
        if (must_fit ? fits : best->peak_reserved_bytes <= good_bytes)
            break;
    }
    return true;
}

static char *phrase_advice(const rig_inquiry *inquiry, const rig_finding *finding, rig_fit fit) {
    GString *text =
        g_string_new(*finding->conf ? "Set PYTORCH_CUDA_ALLOC_CONF="
                                    : "Unset PYTORCH_CUDA_ALLOC_CONF and PYTORCH_ALLOC_CONF");
    g_string_append_printf(text, "%s. Replayed that way, it reserves ", finding->conf);
    if (finding->saves_least_bytes != finding->saves_most_bytes)
        g_string_append_printf(text, "%s to ", SIZE(finding->saves_least_bytes));
    g_string_append_printf(text, "%s less", SIZE(finding->saves_most_bytes));
    if (inquiry->held_down)
        g_string_append(text, " with no limit");
    if (inquiry->diagnosis->out_of_memory)
        g_string_append(text, fit == RIG_FITS           ? ", and gets past this failure"
                              : fit == RIG_DOES_NOT_FIT ? ", but still runs out of memory"
                                                        : "; whether it then fits is unknown");
    return g_string_free(g_string_append_c(text, '.'), false);
}

static bool advise_setting(const rig_inquiry *inquiry, rig_finding *finding, GError **error) {
    trial best;
    if (!find_best_conf(inquiry, &best, error))
        return false;
    /* Other settings start empty, which by itself undoes the fragmentation of a late start. */
    uint64_t peak_bytes = inquiry->unbounded.outcome.peak.reserved_bytes;
    uint64_t control_bytes = peak_bytes;
    rig_job control = inquiry->unbounded_job;
    control.start_empty = true;
    if (inquiry->unbounded.outcome.restored && !peak_of(&control, &control_bytes, error))
        return false;
    uint64_t least_bytes = MIN(peak_bytes, control_bytes);
    uint64_t most_bytes = rig_excess(MAX(peak_bytes, control_bytes), best.peak_reserved_bytes);
    if (best.fit != RIG_FITS &&
        (most_bytes <= finding->bytes / 10 || best.peak_reserved_bytes > least_bytes)) {
        finding->advice = g_strdup(
            "None of the usual settings helped in a replay; allocrig tune tries more. Make the "
            "largest and the longest-lived tensors first, and use fewer distinct sizes and "
            "streams.");
        return true;
    }
    finding->conf = g_strdup(best.conf);
    finding->saves_least_bytes = rig_excess(least_bytes, best.peak_reserved_bytes);
    finding->saves_most_bytes = most_bytes;
    finding->advice = phrase_advice(inquiry, finding, best.fit);
    return true;
}

static rig_site pinning_site(const rig_moment *moment) {
    const rig_lines *lines = &moment->pinned[0].lines;
    return lines->count ? lines->items[0].site : RIG_SITE_NONE;
}

static rig_finding *report_failure(rig_inquiry *inquiry) {
    const rig_moment *failure = &inquiry->diagnosis->failure;
    const rig_split *split = &failure->split;
    uint64_t bytes = split->reserved_bytes - split->live_bytes - split->pending_bytes;
    rig_site site = pinning_site(failure);
    rig_finding *finding = rig_add_finding(inquiry, RIG_FINDING_FRAGMENTATION, bytes, site);
    uint64_t wanted_bytes = inquiry->trace->events.items[split->event].bytes;
    finding->summary =
        bytes < wanted_bytes
            ? g_strdup_printf("The live data would have fitted, but a request for %s needed a new "
                              "segment, and there was no room for one.",
                              SIZE(wanted_bytes))
            : g_strdup_printf("The live data would have fitted, but %s unused, of %s reserved, "
                              "could not serve a request for %s.",
                              SIZE(bytes), SIZE(split->reserved_bytes), SIZE(wanted_bytes));
    return finding;
}

static rig_finding *report_waste(rig_inquiry *inquiry) {
    const rig_moment *moment = &inquiry->diagnosis->peak;
    const rig_usage *peak = &inquiry->unbounded.outcome.peak;
    bool rounded = moment->split.rounding_bytes > inquiry->waste_bytes / 2;
    bool pinned = !rounded && moment->split.stranded_bytes > moment->split.cache_bytes;
    rig_site site = pinned ? pinning_site(moment) : inquiry->unbounded.grower;
    rig_finding *finding =
        rig_add_finding(inquiry, RIG_FINDING_FRAGMENTATION, inquiry->waste_bytes, site);
    g_autofree char *where = rig_where(inquiry, site);
    const char *cause = "keep missing the blocks in the cache";
    if (rounded || pinned)
        cause = rounded ? "are rounded far up" : "pin segments that are largely free";
    else if (inquiry->trace->summary.streams >= MANY_STREAMS)
        cause = "come on many streams, each with a cache of its own";
    finding->summary =
        g_strdup_printf("%s %s for at most %s of data, as %s%s %s.",
                        inquiry->held_down ? "With no limit it would reserve" : "It reserves",
                        SIZE(peak->reserved_bytes), SIZE(peak->requested_bytes),
                        pinned ? "live blocks" : "requests", where, cause);
    return finding;
}

static void report_state(rig_inquiry *inquiry) {
    const rig_moment *moment = &inquiry->diagnosis->peak;
    const rig_split *split = &moment->split;
    if (!is_material(split->stranded_bytes, split->reserved_bytes))
        return;
    rig_finding *finding = rig_add_finding(inquiry, RIG_FINDING_FRAGMENTATION,
                                           split->stranded_bytes, pinning_site(moment));
    finding->summary =
        g_strdup_printf("%s of the %s reserved is free, but stranded between live blocks.",
                        SIZE(split->stranded_bytes), SIZE(split->reserved_bytes));
    finding->advice = g_strdup("Record a history, so that settings can be checked by replay.");
}

/* Says whether it ran out with room for its data, and no other finding dwarfs that room. */
static bool failed_with_room(const rig_inquiry *inquiry) {
    const rig_diagnosis *diagnosis = inquiry->diagnosis;
    const rig_split *split = &diagnosis->failure.split;
    bool dwarfed = false;
    for (size_t i = 0; i < diagnosis->findings.count; i++)
        dwarfed |= diagnosis->findings.items[i].bytes / 2 > split->stranded_bytes;
    return diagnosis->out_of_memory && diagnosis->live_data_fit && !dwarfed;
}

bool rig_find_fragmentation(rig_inquiry *inquiry, GError **error) {
    if (inquiry->trace->recording.state_only) {
        report_state(inquiry);
        return true;
    }
    rig_finding *finding = NULL;
    if (failed_with_room(inquiry))
        finding = report_failure(inquiry);
    else if (is_material(inquiry->waste_bytes, inquiry->unbounded.outcome.peak.reserved_bytes) &&
             !is_room_to_grow(inquiry))
        finding = report_waste(inquiry);
    if (!finding)
        return true;
    if (g_str_equal(inquiry->job.allocator->table.name, "torch"))
        return advise_setting(inquiry, finding, error);
    finding->advice = g_strdup("Compare other allocators and settings with allocrig run -a.");
    return true;
}
