/* The search for the worst case: hill climbing from one block, by small random edits. A climb that
 * has stopped gaining is followed by a new one. */
#include "base/clock.h"
#include "stress/campaign.h"
#include "stress/loads.h"

enum { MOST_EDITS = 3, LONGEST_RUN = 4, PATIENCE = 1500, LARGEST_BITS = 29 };

#define LEAST_GAIN 0.001

/* Plain data, so that it outlasts a crash. */
typedef struct {
    rig_step steps[RIG_SEARCH_EVENTS];
    size_t count;
    rig_usage peak;
    double waste; /* Negative if it does not qualify. */
} candidate;

typedef struct {
    candidate best, current, tried;
    uint64_t cases, events;
} notes;

static void insert(candidate *into, size_t place, rig_step step) {
    if (into->count == RIG_SEARCH_EVENTS)
        return;
    memmove(into->steps + place + 1, into->steps + place, (into->count++ - place) * sizeof step);
    into->steps[place] = step;
}

static rig_step extract(candidate *from, size_t place) {
    rig_step step = from->steps[place];
    memmove(from->steps + place, from->steps + place + 1, (--from->count - place) * sizeof step);
    return step;
}

static uint32_t unused_block(const candidate *in) {
    bool used[RIG_SEARCH_EVENTS + 1] = {false};
    for (size_t i = 0; i < in->count; i++)
        used[in->steps[i].block] = true;
    uint32_t block = 0;
    while (used[block])
        block++;
    return block;
}

/* Returns a size that is close to one in use, or now and then any size. */
static uint64_t related_size(const candidate *in, size_t place, rig_dice *dice) {
    while (place && in->steps[place].kind != RIG_EVENT_ALLOC)
        place--;
    uint64_t bytes = in->steps[place].bytes;
    uint64_t change = UINT64_C(1) << rig_dice_between(dice, 0, g_bit_storage(bytes) - 1);
    switch (rig_dice_below(dice, 6)) {
    case 0:
        return rig_boundary_size(dice, rig_dice_between(dice, 0, LARGEST_BITS));
    case 1:
        return rig_round_up(bytes, change) + 1;
    case 2:
    case 3:
        return bytes - MIN(bytes, change);
    default:
        return MIN(bytes + change, UINT64_C(2) << LARGEST_BITS);
    }
}

static void add_block(candidate *to, size_t place, rig_dice *dice) {
    rig_step step = {related_size(to, place, dice), unused_block(to), .kind = RIG_EVENT_ALLOC};
    place += rig_dice_below(dice, 2);
    size_t later = rig_dice_roll(dice) & 1 ? 0 : rig_dice_below(dice, to->count - place + 1);
    if (rig_dice_below(dice, 4))
        insert(to, place + later, (rig_step){.block = step.block, .kind = RIG_EVENT_FREE});
    insert(to, place, step);
}

/* Follows a short run of steps with copies of it, each with blocks of its own and larger sizes: a
 * trick that wastes a little often wastes more each time that it is played. */
static void repeat_run(candidate *in, size_t first, rig_dice *dice) {
    size_t length = 1 + rig_dice_below(dice, MIN(in->count - first, LONGEST_RUN));
    uint64_t growth_bytes = rig_boundary_size(dice, rig_dice_between(dice, 18, 25));
    size_t copies = 1 + rig_dice_below(dice, RIG_SEARCH_EVENTS / length);
    for (; copies-- && in->count + length <= RIG_SEARCH_EVENTS; first += length) {
        uint32_t renamed[RIG_SEARCH_EVENTS + 1] = {0}; /* 1 + the new number of each block. */
        for (size_t i = first; i < first + length; i++) {
            rig_step step = in->steps[i];
            if (step.kind == RIG_EVENT_ALLOC) {
                renamed[step.block] = 1 + unused_block(in);
                step.bytes += MIN(growth_bytes, step.bytes / 4);
            }
            step.block = renamed[step.block] ? renamed[step.block] - 1 : step.block;
            insert(in, i + length, step);
        }
    }
}

static void edit(candidate *draft, rig_dice *dice) {
    size_t place = rig_dice_below(dice, draft->count);
    rig_step *step = &draft->steps[place];
    uint64_t way = rig_dice_below(dice, 8);
    if (way < 2 && step->kind == RIG_EVENT_ALLOC) {
        step->bytes = related_size(draft, place, dice);
    } else if (way == 2 && step->kind == RIG_EVENT_ALLOC) {
        insert(draft, place + 1, (rig_step){.block = step->block, .kind = RIG_EVENT_FREE});
    } else if (way == 3) {
        rig_step moved = extract(draft, place);
        insert(draft, rig_dice_below(dice, draft->count + 1), moved);
    } else if (way == 4 && draft->count > 1) {
        extract(draft, place);
    } else if (way == 5) {
        repeat_run(draft, place, dice);
    } else {
        add_block(draft, place, dice);
    }
}

/* Plays the candidate in hand, and keeps it if it wastes at least as much as the current one. */
static bool judge(const rig_campaign *campaign, notes *at, GError **error) {
    candidate *tried = &at->tried;
    rig_draft draft = {tried->steps, tried->count, RIG_SEARCH_EVENTS};
    g_autoptr(rig_trace) trace = rig_draft_seal(&draft, error);
    tried->count = draft.count;
    if (!trace || trace->summary.peak_live_bytes < RIG_SEARCH_LIVE_BYTES)
        return trace != NULL;
    rig_trial trial = {campaign->job};
    trial.job.trace = trace;
    rig_trial_result played;
    if (!rig_trial_run(&trial, &played, error) ||
        !rig_check_status(played.tally.creation, trial.job.allocator->text, &played.tally.why,
                          error))
        return false;
    at->cases++;
    at->events += tried->count;
    tried->peak = played.peak;
    tried->waste = played.tally.refused_requests
                       ? -1
                       : rig_waste(played.peak.requested_bytes, played.peak.reserved_bytes);
    if (tried->waste >= at->current.waste)
        at->current = *tried;
    return true;
}

/* Drops the steps that add nothing to the waste. */
static bool prune(const rig_campaign *campaign, notes *at, GError **error) {
    for (size_t place = at->current.count; place--;) {
        at->tried = at->current;
        extract(&at->tried, MIN(place, at->tried.count - 1));
        if (!judge(campaign, at, error))
            return false;
    }
    return true;
}

static bool climb(const rig_campaign *campaign, notes *at, rig_dice *dice, int64_t start_ns,
                  GError **error) {
    for (unsigned idle = 0;
         idle < PATIENCE && rig_campaign_goes_on(campaign, "searching", at->events, start_ns);) {
        double before = at->current.waste;
        at->tried = at->current;
        for (unsigned edits = rig_dice_between(dice, 1, MOST_EDITS); edits; edits--)
            edit(&at->tried, dice);
        /* Harmless steps are stepping stones, until they take up all the room. */
        bool crowded =
            at->current.count >= RIG_SEARCH_EVENTS - 1 && rig_dice_one_in(dice, RIG_SEARCH_EVENTS);
        if (!judge(campaign, at, error) || (crowded && !prune(campaign, at, error)))
            return false;
        idle = at->current.waste > before + LEAST_GAIN ? 0 : idle + 1;
    }
    return prune(campaign, at, error);
}

static bool search(const void *context, void *shared, GError **error) {
    const rig_campaign *campaign = context;
    notes *at = shared;
    rig_dice dice = {campaign->seed};
    int64_t start_ns = rig_now_ns();
    do {
        at->current = (candidate){0};
        at->tried = (candidate){.steps = {{RIG_SEARCH_LIVE_BYTES}}, .count = 1};
        if (!judge(campaign, at, error))
            return false;
        if (at->current.count == 0)
            return rig_bad_input(error,
                                 "allocator %s: the search needs room for at least 256 MiB, and "
                                 "an allocator that takes its memory from the target",
                                 campaign->job.allocator->text);
        if (!climb(campaign, at, &dice, start_ns, error))
            return false;
        if (at->best.count == 0 || at->current.waste > at->best.waste)
            at->best = at->current;
    } while (rig_campaign_goes_on(campaign, "searching", at->events, start_ns));
    return true;
}

bool rig_campaign_search(const rig_campaign *campaign, rig_campaign_result *result,
                         GError **error) {
    *result = (rig_campaign_result){.found.trial.job = campaign->job};
    rig_case *found = &result->found;
    notes at = {0};
    rig_guarded guarded = {search, campaign, &at, sizeof at, campaign->hang_seconds};
    int64_t start_ns = rig_now_ns();
    if (!rig_guard_run(&guarded, &found->finding, error))
        return false;
    result->seconds = 1e-9 * (double)(rig_now_ns() - start_ns);
    result->cases = at.cases;
    result->events = at.events;
    result->peak = at.best.peak;

    bool failed = found->finding.kind != RIG_FOUND_NOTHING;
    const candidate *kept = failed ? &at.tried : &at.best;
    found->draft =
        (rig_draft){g_memdup2(kept->steps, sizeof kept->steps), kept->count, RIG_SEARCH_EVENTS};
    if (!failed)
        return true;
    result->load = "search";
    result->first_events = kept->count;
    return rig_shrink(found, campaign->hang_seconds, error);
}
