/* A diagnosis in the making, shared by the files that add findings to it. */
#ifndef ALLOCRIG_ANALYSIS_INQUIRY_H
#define ALLOCRIG_ANALYSIS_INQUIRY_H

#include "analysis/diagnose/lines.h"
#include "analysis/diagnose/moment.h"
#include "base/text.h"

typedef struct {
    const rig_trace *trace;
    rig_sites *sites;
    rig_diagnosis *diagnosis;
    rig_job job;
    uint64_t bound_bytes; /* The most that it may reserve, or RIG_UNLIMITED. */

    /* A bound hides waste, as it makes the allocator empty its cache. So waste and savings are
     * measured without one. */
    rig_job unbounded_job;
    rig_survey unbounded;
    bool held_down; /* The bound keeps it below the peak that it would otherwise reach. */

    uint64_t waste_bytes; /* Peak reserved less peak requested, and less what findings explain. */
    uint64_t needless_bytes; /* Live bytes that a leak or a late collection explains. */
} rig_inquiry;

/* For use in a format: `"%s", SIZE(bytes)`. */
#define SIZE(bytes) rig_size_text(bytes).text
#define COUNT(count) rig_count_text(count).text

/* The result moves when the next is added. */
rig_finding *rig_add_finding(rig_inquiry *inquiry, rig_finding_kind kind, uint64_t bytes,
                             rig_site site);
void rig_add_note(rig_inquiry *inquiry, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Returns " at file:line (function)", or words that say that there is no line. */
char *rig_where(const rig_inquiry *inquiry, rig_site site);
/* Sets the advice, and adds to it what a replay of it saved. */
void rig_advise(rig_inquiry *inquiry, rig_finding *finding, const char *advice,
                const rig_outcome *replayed);

/* Lowers the waste to what was left in a replay with a fault put right. */
void rig_discount_waste(rig_inquiry *inquiry, const rig_outcome *replayed);

static inline uint64_t rig_excess(uint64_t bytes, uint64_t over) {
    return bytes - MIN(bytes, over);
}

/* In the order in which they must run. */
bool rig_find_growth(rig_inquiry *inquiry, GError **error);        /* leaks.c */
bool rig_find_waits(rig_inquiry *inquiry, GError **error);         /* waits.c */
void rig_find_outside(rig_inquiry *inquiry);                       /* size.c */
void rig_find_excess(rig_inquiry *inquiry);                        /* size.c */
bool rig_find_fragmentation(rig_inquiry *inquiry, GError **error); /* fragmentation.c */
bool rig_find_huge_tensor(rig_inquiry *inquiry, GError **error);   /* size.c */

#endif
