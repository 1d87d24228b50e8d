#include "analysis/tune/limit.h"

/* Reserved memory moves in these steps, so caps between them behave alike. */
#define STEP_BYTES (2 * RIG_MIB)

enum { MARGIN_PERCENT = 2, MARGIN_PROBES = 8 };

typedef struct {
    rig_job job;
    uint64_t peak_bytes; /* Of the last replay. */
    bool failed; /* With an error. Every cap then counts as fitting, which ends all loops. */
    GError **error;
} search;

static bool fits_under(search *state, uint64_t steps) {
    state->job.bounds.limit_bytes = steps ? steps * STEP_BYTES : RIG_UNLIMITED;
    g_autoptr(rig_replay) replay =
        state->failed ? NULL : rig_replay_open(&state->job, state->error);
    rig_outcome outcome = {.oom_event = RIG_NO_EVENT};
    if (replay)
        rig_replay_race(replay, SIZE_MAX);
    state->failed = !replay || !rig_replay_outcome(replay, &outcome, state->error);
    state->peak_bytes = outcome.peak.reserved_bytes;
    return state->failed || outcome.oom_event == RIG_NO_EVENT;
}

/* Returns a cap that fits, directly above one that does not. */
static uint64_t bisect(search *state, uint64_t failing, uint64_t fitting) {
    while (fitting - failing > 1) {
        uint64_t middle = failing + (fitting - failing) / 2;
        *(fits_under(state, middle) ? &fitting : &failing) = middle;
    }
    return fitting;
}

/* Returns the highest probe in the margin above `steps` that fails, or 0. */
static uint64_t failure_in_margin(search *state, uint64_t steps, uint64_t ceiling) {
    uint64_t margin = MAX(steps * MARGIN_PERCENT / 100, 2);
    uint64_t stride = (margin + MARGIN_PROBES - 1) / MARGIN_PROBES;
    for (uint64_t above = margin; above > 0; above -= MIN(stride, above)) {
        if (steps + above < ceiling && !fits_under(state, steps + above))
            return steps + above;
    }
    return 0;
}

bool rig_smallest_limit(const rig_job *job, uint64_t *limit_bytes, GError **error) {
    search state = {*job, .error = error};
    state.job.bounds = RIG_UNBOUNDED;
    *limit_bytes = RIG_UNKNOWN;
    if (!fits_under(&state, 0))
        return true;

    /* The cap is tested before pages are mapped, with a whole segment's size, so the peak itself
     * may not be enough. */
    uint64_t ceiling = MAX(rig_round_up(state.peak_bytes, STEP_BYTES) / STEP_BYTES, 1);
    for (uint64_t stride = 1; !fits_under(&state, ceiling); stride *= 2) {
        if (ceiling > RIG_MAX_BYTES / STEP_BYTES)
            return true;
        ceiling += stride;
    }
    uint64_t needed_bytes = MAX(job->trace->summary.needed_bytes, 1);
    uint64_t failing = MIN((needed_bytes - 1) / STEP_BYTES, ceiling - 1);
    uint64_t steps = 0;
    do {
        steps = bisect(&state, failing, ceiling);
        failing = failure_in_margin(&state, steps, ceiling);
    } while (failing);
    *limit_bytes = steps * STEP_BYTES;
    return !state.failed;
}
