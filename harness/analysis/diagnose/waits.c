/* The finding about frees that wait for another stream. */
#include "analysis/diagnose/inquiry.h"
#include "analysis/diagnose/what_if.h"

#define LEAST_COST_BYTES (64 * RIG_MIB)

static const char advice[] =
    "record_stream() holds a block until the other stream catches up, and the host runs far ahead. "
    "Make the owning stream wait for the other before the tensor goes, or synchronize more often.";

/* Returns the most bytes that wait at once, and sets `site` to the line with most of them. */
static uint64_t tally_waits(const rig_inquiry *inquiry, uint32_t *births, rig_site *site) {
    const rig_trace *trace = inquiry->trace;
    rig_tally tally = rig_tally_new(trace);
    uint64_t waiting_bytes = 0;
    uint64_t most_bytes = 0;
    for (size_t i = 0; i < trace->events.count; i++) {
        const rig_event *event = &trace->events.items[i];
        if (event->kind == RIG_EVENT_ALLOC) {
            births[event->slot] = (uint32_t)i;
        } else if (event->kind == RIG_EVENT_FREE_LATE) {
            rig_tally_add(&tally, rig_site_of_event(inquiry->sites, births[event->slot]),
                          event->bytes, 1);
            waiting_bytes += event->bytes;
            most_bytes = MAX(most_bytes, waiting_bytes);
        } else if (event->kind == RIG_EVENT_COMPLETE) {
            waiting_bytes -= event->bytes;
        }
    }
    *site = rig_tally_winner(&tally);
    return most_bytes;
}

bool rig_find_waits(rig_inquiry *inquiry, GError **error) {
    if (inquiry->trace->summary.counts[RIG_EVENT_FREE_LATE] == 0)
        return true;
    g_autofree uint32_t *births = rig_live_blocks(inquiry->trace, 0, error);
    rig_outcome prompt;
    if (!births || !rig_replay_without_waits(&inquiry->unbounded_job, &prompt, error))
        return false;
    rig_site site = RIG_SITE_NONE;
    uint64_t waiting_bytes = tally_waits(inquiry, births, &site);
    const rig_usage *peak = &inquiry->unbounded.outcome.peak;
    uint64_t cost_bytes = MAX(rig_excess(peak->reserved_bytes, prompt.peak.reserved_bytes),
                              peak->requested_bytes - peak->live_bytes);
    bool costly = cost_bytes >= MAX(LEAST_COST_BYTES, peak->reserved_bytes / 10) &&
                  waiting_bytes >= cost_bytes / 10;
    if (!costly && waiting_bytes < MAX(LEAST_COST_BYTES, peak->live_bytes / 5))
        return true;

    rig_finding *finding =
        rig_add_finding(inquiry, RIG_FINDING_DELAYED_FREE, MAX(cost_bytes, waiting_bytes), site);
    g_autofree char *where = rig_where(inquiry, site);
    finding->summary = g_strdup_printf(
        "Up to %s of freed tensors%s wait for another stream at once.", SIZE(waiting_bytes), where);
    rig_advise(inquiry, finding, advice, &prompt);
    rig_discount_waste(inquiry, &prompt);
    return true;
}
