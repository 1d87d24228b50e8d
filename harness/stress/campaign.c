#include "stress/campaign.h"

#include "base/clock.h"
#include "base/progress.h"
#include "replay/evaluate.h"
#include "replay/release.h"
#include "stress/loads.h"

/* A round has one case of each load. The first rounds are short, as most bugs are shallow and a
 * short case shrinks fast. */
enum {
    SHORTEST_BITS = 6,
    USUAL_BITS = 15,
    LONG_BITS = 18,
    FIRST_LONG_ROUND =
        100, /* Past the default budget: an allocator that scans a list would crawl. */
    LONG_ODDS = 128,
    FIRST_SWEEP_ROUND = 3,
    ROUNDS_PER_SWEEP = 8,
    SWEEP_EVENTS = 40,
    SHORTEST_COMPARISON = 32,
    LONG_COMPARISON_ODDS = 256,
    PROGRESS_STEPS = 1000,
};

#define SIMULATED_CARD_BYTES (16 * RIG_GIB)
#define REAL_CARD_BYTES (2 * RIG_GIB)

typedef struct {
    uint64_t number; /* Of the case in hand. */
    uint64_t events, threaded_events, refused_requests;
    rig_sweep sweep;
} notes;

static bool is_sweep(const rig_campaign *campaign, uint64_t number) {
    return campaign->faults && number / RIG_LOADS % ROUNDS_PER_SWEEP == FIRST_SWEEP_ROUND;
}

static size_t case_length(uint64_t number, rig_dice *dice) {
    uint64_t bits = SHORTEST_BITS + number / RIG_LOADS / 2;
    if (bits > USUAL_BITS)
        bits = number / RIG_LOADS >= FIRST_LONG_ROUND && rig_dice_one_in(dice, LONG_ODDS)
                   ? LONG_BITS
                   : rig_dice_between(dice, USUAL_BITS - 5, USUAL_BITS);
    return (size_t)1 << bits;
}

/* A model and its original part ways early if at all, so many short cases find more. */
static size_t comparison_length(rig_dice *dice) {
    unsigned bits = rig_dice_one_in(dice, LONG_COMPARISON_ODDS) ? 6 : rig_dice_between(dice, 0, 2);
    return (size_t)SHORTEST_COMPARISON << bits;
}

static const rig_load *load_of(const rig_campaign *campaign, uint64_t number) {
    return campaign->original ? rig_load_of_comparison(number) : rig_load_of_case(number);
}

static rig_bounds roomy_bounds(const rig_job *job) {
    rig_bounds bounds = job->bounds;
    if (bounds.card_bytes == 0) {
        uint64_t usual_bytes =
            job->target->driver->simulated ? SIMULATED_CARD_BYTES : REAL_CARD_BYTES;
        uint64_t limit_bytes = bounds.limit_bytes == RIG_UNLIMITED ? 0 : bounds.limit_bytes;
        bounds.card_bytes = bounds.capacity_bytes = MAX(usual_bytes, limit_bytes);
    }
    return bounds;
}

/* The device runs out, or else the cap does, which some allocators apply themselves. */
static void tighten(rig_bounds *bounds, rig_dice *dice) {
    uint64_t drawn_bytes = rig_dice_between(dice, 24, 512) * RIG_MIB;
    uint64_t bytes = MIN(rig_bounds_bytes(bounds), drawn_bytes);
    if (rig_dice_roll(dice) & 1)
        bounds->limit_bytes = bytes;
    else
        bounds->card_bytes = bounds->capacity_bytes = bytes;
}

/* Where ties go by the age of blocks, the order of two frees shows. PyTorch completes those of
 * different streams in the order of a hash table, which no trace holds. */
static void use_one_late_stream(const rig_job *job, rig_draft *draft) {
    if (!rig_is_torch_model(&job->allocator->table) ||
        torch_rules_of(rig_job_release(job)).ties != TORCH_OLDEST_BLOCK)
        return;
    for (rig_step *step = draft->items; step < draft->items + draft->count; step++)
        step->stream = step->kind == RIG_EVENT_FREE_LATE ? 1 : step->stream;
}

static bool plan_case(const rig_campaign *campaign, const notes *at, rig_case *planned) {
    rig_dice dice = {campaign->seed};
    dice.state = rig_dice_roll(&dice) ^ at->number;
    dice.state = rig_dice_roll(&dice);
    const rig_load *load = load_of(campaign, at->number);
    bool sweep = is_sweep(campaign, at->number);

    *planned = (rig_case){.trial = {campaign->job, .original = campaign->original}};
    rig_job *job = &planned->trial.job;
    job->measured = rig_dice_roll(&dice) & 1;
    job->bounds = roomy_bounds(job);
    uint64_t card_bytes = job->bounds.card_bytes;
    if (rig_load_overfills(load))
        tighten(&job->bounds, &dice);
    /* An original may read the card's size only once, so other programs fill the card instead. */
    if (campaign->original)
        job->bounds.card_bytes = card_bytes;
    planned->trial.threaded = rig_load_has_threads(load) && campaign->threads > 1 && !sweep &&
                              job->allocator->table.flags & RIG_THREAD_SAFE;

    size_t events = campaign->original ? comparison_length(&dice) : case_length(at->number, &dice);
    uint64_t room_bytes = rig_bounds_bytes(&job->bounds);
    uint64_t largest_bytes = sweep || rig_dice_below(&dice, 8) ? 32 * RIG_MIB : 512 * RIG_MIB;
    rig_load_order order = {
        .events = sweep ? SWEEP_EVENTS : MIN(events, campaign->events - at->events),
        .room_bytes = room_bytes,
        .largest_bytes = CLAMP(room_bytes / 4, 1, largest_bytes),
        .huge = !sweep && !campaign->original,
        .threads = campaign->threads,
        .recordings = campaign->recordings,
    };
    if (!rig_load_generate(load, &order, &dice, &planned->draft))
        return false;
    if (campaign->original)
        use_one_late_stream(job, &planned->draft);
    return true;
}

static bool run_case(const rig_campaign *campaign, notes *at, GError **error) {
    rig_case planned;
    rig_guard_need(plan_case(campaign, at, &planned));
    g_autoptr(rig_trace) trace = rig_draft_seal(&planned.draft, error);
    rig_draft_clear(&planned.draft);
    planned.trial.job.trace = trace;
    if (!trace)
        return false;
    if (is_sweep(campaign, at->number))
        return rig_trial_sweep(&planned.trial, &at->sweep, error);
    rig_trial_result played;
    if (!rig_trial_run(&planned.trial, &played, error))
        return false;
    if (at->number == 0 && !rig_check_status(played.tally.creation, campaign->job.allocator->text,
                                             &played.tally.why, error))
        return false;
    at->events += played.events;
    at->threaded_events += planned.trial.threaded ? played.events : 0;
    at->refused_requests += played.tally.refused_requests;
    return true;
}

bool rig_campaign_goes_on(const rig_campaign *campaign, const char *task, uint64_t events,
                          int64_t start_ns) {
    double seconds = 1e-9 * (double)(rig_now_ns() - start_ns);
    double share = MAX((double)events / (double)campaign->events, seconds / campaign->seconds);
    rig_progress(task, (uint64_t)(MIN(share, 1) * PROGRESS_STEPS), PROGRESS_STEPS);
    return events < campaign->events && seconds < campaign->seconds;
}

static bool run_cases(const void *context, void *shared, GError **error) {
    const rig_campaign *campaign = context;
    notes *at = shared;
    int64_t start_ns = rig_now_ns();
    do {
        if (!run_case(campaign, at, error))
            return false;
        at->number++;
    } while (at->number < campaign->cases &&
             rig_campaign_goes_on(campaign, "stressing", at->events, start_ns));
    return true;
}

static bool run_guarded(const rig_campaign *campaign, bool (*work)(const void *, void *, GError **),
                        notes *at, rig_campaign_result *result, GError **error) {
    *result = (rig_campaign_result){0};
    rig_guarded guarded = {work, campaign, at, sizeof *at, campaign->hang_seconds};
    rig_finding finding;
    int64_t start_ns = rig_now_ns();
    if (!rig_guard_run(&guarded, &finding, error))
        return false;
    *result = (rig_campaign_result){.cases = at->number,
                                    .events = at->events,
                                    .threaded_events = at->threaded_events,
                                    .refused_requests = at->refused_requests,
                                    .fault_runs = at->sweep.runs,
                                    .seconds = 1e-9 * (double)(rig_now_ns() - start_ns),
                                    .found.finding = finding};
    return true;
}

bool rig_campaign_run(const rig_campaign *campaign, rig_campaign_result *result, GError **error) {
    notes at = {0};
    if (!run_guarded(campaign, run_cases, &at, result, error))
        return false;
    rig_finding finding = result->found.finding;
    if (finding.kind == RIG_FOUND_NOTHING)
        return true;

    rig_case *found = &result->found;
    if (!plan_case(campaign, &at, found))
        return rig_no_memory(error);
    /* Sealing drops the same steps as before, so that the finding's event counts steps. */
    g_autoptr(rig_trace) trace = rig_draft_seal(&found->draft, error);
    found->finding = finding;
    found->trial.fault = at.sweep.fault;
    result->load = rig_load_name(load_of(campaign, at.number));
    result->first_events = found->draft.count;
    return trace && rig_shrink(found, campaign->hang_seconds, error);
}

static bool compare_recordings(const void *context, void *shared, GError **error) {
    const rig_campaign *campaign = context;
    for (notes *at = shared; at->number < campaign->recordings->len; at->number++) {
        rig_trial trial = {campaign->job, .original = campaign->original};
        trial.job.trace = campaign->recordings->pdata[at->number];
        rig_trial_result played;
        if (!rig_require_history(trial.job.trace, error) || !rig_trial_run(&trial, &played, error))
            return false;
        at->events += played.events;
        at->refused_requests += played.tally.refused_requests;
    }
    return true;
}

bool rig_campaign_compare(const rig_campaign *campaign, rig_campaign_result *result,
                          GError **error) {
    notes at = {0};
    if (!run_guarded(campaign, compare_recordings, &at, result, error))
        return false;
    result->found.trial = (rig_trial){campaign->job, .original = campaign->original};
    result->load = "whole";
    return true;
}

void rig_campaign_result_clear(rig_campaign_result *result) {
    rig_draft_clear(&result->found.draft);
}
