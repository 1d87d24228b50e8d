/* Findings that no allocator can help with: memory outside it, and data that is just that large. */
#include "analysis/diagnose/inquiry.h"

#define LEAST_OUTSIDE_BYTES (64 * RIG_MIB)
/* With no limit to go by, one tensor is worth a finding if it is this large and half the peak, and
 * is not a temporary of a loop that evidently runs. */
#define HUGE_TENSOR_BYTES (4 * RIG_GIB)
/* Outside memory that rose this often grows, and then this much is worth a finding. */
enum { GROWING_RISES = 16 };
#define LEAST_GROWING_BYTES RIG_MIB

void rig_find_outside(rig_inquiry *inquiry) {
    const rig_trace *trace = inquiry->trace;
    if (trace->summary.counts[RIG_EVENT_OUTSIDE] == 0)
        return;
    rig_tally tally = rig_tally_new(trace);
    uint64_t bytes = 0;
    uint64_t peak_bytes = 0;
    uint64_t rises = 0;
    for (size_t i = 0; i < trace->events.count; i++) {
        const rig_event *event = &trace->events.items[i];
        bytes -= event->kind == RIG_EVENT_OUTSIDE_FREE ? event->bytes : 0;
        bytes += event->kind == RIG_EVENT_OUTSIDE ? event->bytes : 0;
        if (bytes > peak_bytes) {
            rig_tally_add(&tally, rig_site_of_event(inquiry->sites, i), bytes - peak_bytes, 1);
            peak_bytes = bytes;
            rises++;
        }
    }
    rig_site site = rig_tally_winner(&tally);
    uint64_t reserved_bytes = inquiry->unbounded.outcome.peak.reserved_bytes;
    bool grows = rises >= GROWING_RISES;
    if (peak_bytes < (grows ? LEAST_GROWING_BYTES : MAX(LEAST_OUTSIDE_BYTES, reserved_bytes / 10)))
        return;

    rig_finding *finding =
        rig_add_finding(inquiry, RIG_FINDING_OUTSIDE_ALLOCATOR, peak_bytes, site);
    g_autofree char *where = rig_where(inquiry, site);
    finding->summary = g_strdup_printf(
        "%s of device memory is taken outside the allocator%s, %s; the allocator itself peaks at "
        "%s.",
        SIZE(peak_bytes), where, grows ? "a little at a time" : "in a few pieces",
        SIZE(reserved_bytes));
    finding->advice = g_strdup(
        grows ? "No allocator setting touches it. A library is probably caching a graph or a plan "
                "for each new shape or constant: keep those fixed, or bound that cache."
              : "No allocator setting touches it. Make the library that takes it share this "
                "allocator's pool, or give it less.");
}

/* Returns the event of the largest block that is live at the peak, or RIG_NO_EVENT. */
static size_t largest_block(const rig_trace *trace, const uint32_t *births) {
    const rig_event *events = trace->events.items;
    size_t largest = RIG_NO_EVENT;
    for (uint32_t slot = 0; slot < trace->summary.slots; slot++) {
        if (births[slot] != RIG_ABSENT &&
            (largest == RIG_NO_EVENT || events[births[slot]].bytes > events[largest].bytes))
            largest = births[slot];
    }
    return largest;
}

void rig_find_excess(rig_inquiry *inquiry) {
    const rig_diagnosis *diagnosis = inquiry->diagnosis;
    uint64_t needed_bytes = inquiry->trace->summary.needed_bytes;
    if (rig_excess(needed_bytes, inquiry->needless_bytes) <= inquiry->bound_bytes)
        return;
    /* The failed request is at fault if it is larger than what any line holds. */
    rig_line top = {RIG_SITE_NONE};
    for (size_t i = 0; i < diagnosis->lines.count && top.site < 0; i++)
        top = diagnosis->lines.items[i];
    size_t failed = diagnosis->failure.split.event;
    if (diagnosis->out_of_memory && inquiry->trace->events.items[failed].bytes > top.bytes)
        top.site = diagnosis->failure_site;

    rig_finding *finding = rig_add_finding(inquiry, RIG_FINDING_TOO_LARGE, needed_bytes, top.site);
    rig_bounds bounds = diagnosis->bounds;
    bool assumed =
        bounds.source == RIG_BOUNDS_RECORDED_CAP || rig_bounds_bytes(&bounds) == RIG_UNLIMITED;
    finding->summary = g_strdup_printf(
        "The live data needs %s, which is %s more than the %s %s.", SIZE(needed_bytes),
        SIZE(needed_bytes - inquiry->bound_bytes), SIZE(inquiry->bound_bytes),
        assumed ? "that it is taken to have had" : "that there is");
    finding->advice = g_strdup(
        "No allocator setting can make it fit in that. Shrink the largest lines: a smaller batch, "
        "activation checkpointing, a narrower dtype, or work done in chunks.");
}

bool rig_find_huge_tensor(rig_inquiry *inquiry, GError **error) {
    const rig_trace *trace = inquiry->trace;
    uint64_t peak_bytes = trace->summary.peak_live_bytes;
    if (peak_bytes < HUGE_TENSOR_BYTES || inquiry->diagnosis->findings.count ||
        inquiry->bound_bytes != RIG_UNLIMITED)
        return true;
    g_autofree uint32_t *births = rig_live_blocks(trace, trace->summary.peak_event + 1, error);
    if (!births)
        return false;
    size_t event = largest_block(trace, births);
    uint64_t bytes = trace->events.items[event].bytes;
    bool passing = inquiry->diagnosis->history == RIG_HISTORY_ENOUGH &&
                   inquiry->unbounded.outcome.now.live_bytes < bytes;
    if (passing || bytes < MAX(HUGE_TENSOR_BYTES, peak_bytes / 2))
        return true;
    rig_finding *finding = rig_add_finding(inquiry, RIG_FINDING_TOO_LARGE, bytes,
                                           rig_site_of_event(inquiry->sites, event));
    g_autofree char *where = rig_where(inquiry, finding->site);
    finding->summary = g_strdup_printf(
        "One tensor%s is just that large: %s (%s bytes), or %s of the peak.", where, SIZE(bytes),
        COUNT(bytes), rig_percent_text((double)bytes / (double)peak_bytes).text);
    finding->advice = g_strdup(
        "No allocator setting makes it smaller. Work on it in chunks, or in a narrower dtype.");
    return true;
}
