#include "analysis/diagnose/inquiry.h"

rig_finding *rig_add_finding(rig_inquiry *inquiry, rig_finding_kind kind, uint64_t bytes,
                             rig_site site) {
    __auto_type findings = &inquiry->diagnosis->findings;
    findings->items = g_renew(rig_finding, findings->items, ++findings->capacity);
    rig_finding *finding = &findings->items[findings->count++];
    *finding = (rig_finding){kind,
                             bytes,
                             site,
                             .bytes_per_step = RIG_UNKNOWN,
                             .steps_left = RIG_UNKNOWN,
                             .saves_least_bytes = RIG_UNKNOWN,
                             .saves_most_bytes = RIG_UNKNOWN};
    return finding;
}

void rig_add_note(rig_inquiry *inquiry, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_ptr_array_add(inquiry->diagnosis->notes, g_strdup_vprintf(format, arguments));
    va_end(arguments);
}

char *rig_where(const rig_inquiry *inquiry, rig_site site) {
    if (site == RIG_SITE_NONE)
        return g_strdup("");
    g_autofree char *text = rig_site_text(inquiry->trace, site);
    if (site == RIG_SITE_BEFORE)
        return g_strconcat(" from ", text, NULL);
    return g_strconcat(site < 0 ? " with " : " at ", text, NULL);
}

void rig_advise(rig_inquiry *inquiry, rig_finding *finding, const char *advice,
                const rig_outcome *replayed) {
    uint64_t saved_bytes =
        rig_excess(inquiry->unbounded.outcome.peak.reserved_bytes, replayed->peak.reserved_bytes);
    finding->saves_least_bytes = finding->saves_most_bytes = saved_bytes;
    finding->advice =
        saved_bytes ? g_strdup_printf("%s Replayed that way, it reserves %s less%s.", advice,
                                      SIZE(saved_bytes), inquiry->held_down ? " with no limit" : "")
                    : g_strdup_printf("%s It has not raised the peak of this history yet.", advice);
}

void rig_discount_waste(rig_inquiry *inquiry, const rig_outcome *replayed) {
    inquiry->waste_bytes = MIN(inquiry->waste_bytes, rig_excess(replayed->peak.reserved_bytes,
                                                                replayed->peak.requested_bytes));
}
