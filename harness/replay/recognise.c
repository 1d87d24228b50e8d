#include "replay/recognise.h"

#include "replay/release.h"
#include "replay/verify.h"

/* The rules part ways within the first few hundred events of most programs. */
enum { FIRST_LOOK_EVENTS = 1 << 14, LOOK_GROWTH = 16, TIE_RULES = TORCH_OLDEST_SEGMENT + 1 };

/* The releases that have one rule for ties. */
typedef struct {
    rig_releases releases;
    bool expected; /* The file itself allows some of them, and then `releases` has only those. */
    rig_reach reach;
} era;

static void list_eras(era *eras, unsigned first, rig_releases stated) {
    for (unsigned release = first; release <= TORCH_NEWEST; release++) {
        era *each = &eras[torch_rules_of(release).ties];
        bool expected = release >= stated.first && release <= stated.last;
        if (!each->releases.first || (expected && !each->expected))
            *each = (era){{release, release}, expected};
        else if (expected == each->expected)
            each->releases.last = release;
    }
}

static size_t furthest(const era *eras, bool expected) {
    size_t end = 0;
    for (const era *each = eras; each < eras + TIE_RULES; each++)
        end = each->expected == expected ? MAX(end, each->reach.end) : end;
    return end;
}

/* Follows the eras of one kind that got as far as `start` on to `end`. Returns how many get there.
 */
static unsigned follow_eras(const rig_trace *trace, const rig_allocator_spec *model, era *eras,
                            bool expected, size_t start, size_t end) {
    unsigned arrived = 0;
    for (era *each = eras; each < eras + TIE_RULES; each++) {
        if (each->releases.first && each->expected == expected && each->reach.end == start &&
            rig_find_reach(trace, model, each->releases.last, end, &each->reach, NULL, NULL))
            arrived += each->reach.end == end;
    }
    return arrived;
}

/* Goes on until one era is left, or none. Returns whether any is. */
static bool eliminate(const rig_trace *trace, const rig_allocator_spec *model, era *eras,
                      bool expected, size_t first_end) {
    for (size_t start = 0, end = first_end;; start = end, end *= LOOK_GROWTH) {
        end = MIN(end, trace->events.count);
        unsigned arrived = follow_eras(trace, model, eras, expected, start, end);
        if (arrived <= 1 || end == trace->events.count)
            return arrived > 0;
    }
}

/* Returns the span of the eras of one kind that got furthest. */
static rig_releases leaders(const era *eras, bool expected) {
    size_t end = furthest(eras, expected);
    rig_releases span = {0};
    for (const era *each = eras; each < eras + TIE_RULES; each++) {
        if (!each->releases.first || each->expected != expected || each->reach.end != end)
            continue;
        /* Ages can be chosen to fit almost any ties, so a rule that needed none is the likelier. */
        if (span.first && each->reach.met_elders && each->releases.first > span.last &&
            torch_rules_of(span.first).ties == TORCH_LOWEST_ADDRESS)
            continue;
        span = (rig_releases){span.first ? span.first : each->releases.first, each->releases.last};
    }
    return span;
}

/* A nightly build or a fork may have the keys of one release and the ties of another, so rules that
 * give every address count for more than what the file says. */
static rig_releases by_addresses(const rig_trace *trace, const rig_allocator_spec *model,
                                 unsigned first, rig_releases stated) {
    era eras[TIE_RULES] = {0};
    list_eras(eras, first, stated);
    if (eliminate(trace, model, eras, true, FIRST_LOOK_EVENTS))
        return leaders(eras, true);
    return leaders(eras, !eliminate(trace, model, eras, false, trace->events.count));
}

static void narrow(rig_trace *trace, const rig_allocator_spec *model) {
    rig_releases stated = trace->recording.torch;
    if (stated.first > TORCH_NEWEST || (stated.last && stated.last < TORCH_OLDEST))
        return;
    unsigned first = rig_first_release_for(model, TORCH_OLDEST);
    rig_releases found = {MAX(stated.first, first), stated.last ? stated.last : TORCH_NEWEST};
    found.last = found.last < first ? TORCH_NEWEST : found.last;
    if (rig_can_verify(trace))
        found = by_addresses(trace, model, first, found);
    if (stated.first || found.first > TORCH_OLDEST || found.last < TORCH_NEWEST)
        trace->recording.torch = found;
}

void rig_recognise_release(rig_trace *trace) {
    rig_recording *recording = &trace->recording;
    bool may_be_torch = recording->addresses.count && trace->device >= 0 && !recording->program;
    if (!recording->allocator && !may_be_torch)
        return;
    g_autoptr(rig_allocator_spec) model = recording->allocator
                                              ? rig_recorded_allocator(trace)
                                              : rig_allocator_spec_parse("torch", NULL);
    if (!model || !rig_is_torch_model(&model->table))
        return;
    narrow(trace, model);
    unsigned release = rig_job_release(&(rig_job){trace, model});
    rig_reach unused;
    if (recording->segments.count && rig_can_verify(trace) &&
        torch_rules_of(release).ties != TORCH_LOWEST_ADDRESS)
        rig_find_reach(trace, model, release, trace->events.count, &unused, &recording->elders,
                       NULL);
}
