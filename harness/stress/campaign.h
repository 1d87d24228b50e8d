/* A stress run of one allocator: case after case, each made from the seed and its number. */
#ifndef ALLOCRIG_STRESS_CAMPAIGN_H
#define ALLOCRIG_STRESS_CAMPAIGN_H

#include "stress/shrink.h"

typedef struct {
    rig_job job; /* Without a trace. */
    uint64_t seed;
    uint64_t events; /* It ends at whichever of these three comes first. May be RIG_UNLIMITED. */
    uint64_t cases;  /* May be RIG_UNLIMITED. */
    double seconds;  /* May be infinite. */
    unsigned threads;
    bool faults; /* Sweep short cases with injected faults too. */
    double hang_seconds;
    const GPtrArray *recordings;        /* Traces to mutate, at least one. */
    const rig_allocator_spec *original; /* As in rig_trial. */
} rig_campaign;

typedef struct {
    uint64_t cases, events, threaded_events, refused_requests, fault_runs;
    double seconds;
    const char *load;    /* That showed the finding, or NULL. */
    size_t first_events; /* The length of its case before shrinking. */
    rig_case found;      /* Its finding may be of nothing. For a search, the worst case found. */
    rig_usage peak;      /* Of the worst case. */
} rig_campaign_result;

void rig_campaign_result_clear(rig_campaign_result *result);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(rig_campaign_result, rig_campaign_result_clear)

/* Stops at the first finding, and shrinks it. */
bool rig_campaign_run(const rig_campaign *campaign, rig_campaign_result *result, GError **error);

/* Holds the allocator against the campaign's original on each of its recordings, whole. A finding
 * is not shrunk, and has no draft. */
bool rig_campaign_compare(const rig_campaign *campaign, rig_campaign_result *result,
                          GError **error);

/* A worst case has at least this much live at its peak, or one small block would always win. */
#define RIG_SEARCH_LIVE_BYTES (256 * RIG_MIB)
enum { RIG_SEARCH_EVENTS = 64 };

/* search.c: looks for the trace of up to RIG_SEARCH_EVENTS events, on one stream, with the most
 * waste. Every candidate is checked, so this too can end in a finding. */
bool rig_campaign_search(const rig_campaign *campaign, rig_campaign_result *result, GError **error);

/* For both: reports progress, and says whether events and time are left. */
bool rig_campaign_goes_on(const rig_campaign *campaign, const char *task, uint64_t events,
                          int64_t start_ns);

#endif
