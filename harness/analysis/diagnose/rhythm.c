#include "analysis/diagnose/rhythm.h"

#include "analysis/diagnose/steps.h"

enum { OCTAVES = 32, MAX_SIZE_KINDS = 1 << 16, AMPLE_ROUNDS = 6 };
enum { MAX_STRIDE = 16, STRIDE_SAMPLE = 256 };
/* Stacks tell requests apart if at least one request in this many has a line. */
enum { REQUESTS_PER_LINE = 20 };

static bool list_requests(rig_requests *requests, const rig_trace *trace, rig_sites *sites) {
    size_t count = trace->summary.allocations + trace->summary.counts[RIG_EVENT_FAILED];
    if (!rig_array_reserve(&requests->events, count) ||
        !rig_array_reserve(&requests->kinds, count) || !rig_array_reserve(&requests->live, count))
        return false;
    requests->trace_events = trace->events.items;
    size_t with_line = 0;
    uint32_t live = (uint32_t)trace->inherited;
    for (size_t i = trace->inherited; i < trace->events.count; i++) {
        unsigned kind = trace->events.items[i].kind;
        live -= kind == RIG_EVENT_FREE || kind == RIG_EVENT_FREE_LATE;
        if (kind != RIG_EVENT_ALLOC && kind != RIG_EVENT_FAILED)
            continue;
        uint32_t stack = rig_trace_stack(trace, i);
        bool has_line = rig_site_of_stack(sites, stack) >= 0;
        with_line += has_line;
        requests->live.items[requests->live.count++] = live;
        live += kind == RIG_EVENT_ALLOC;
        requests->events.items[requests->events.count++] = (uint32_t)i;
        requests->kinds.items[requests->kinds.count++] = has_line ? stack : 0;
    }
    requests->by_stack = with_line * REQUESTS_PER_LINE >= count;
    return true;
}

/* Returns the number of kinds, or 0 if there is no memory. */
static size_t sort_without_lines(rig_requests *requests, const rig_trace *trace, bool sizes_apart) {
    rig_map kinds = {0};
    bool room = true;
    for (size_t i = 0; room && i < requests->events.count; i++) {
        uint32_t event = requests->events.items[i];
        uint64_t bytes = sizes_apart ? trace->events.items[event].bytes : 0;
        uint64_t key = bytes ^ (uint64_t)rig_trace_stack(trace, event) << 40;
        uint32_t kind = rig_map_get(&kinds, key);
        if (kind == RIG_ABSENT) {
            kind = kinds.count < MAX_SIZE_KINDS ? (uint32_t)kinds.count + 1 : 0;
            room = !kind || rig_map_put(&kinds, key, kind);
        }
        requests->kinds.items[i] = kind;
    }
    size_t count = room ? kinds.count + 1 : 0;
    rig_map_clear(&kinds);
    return count;
}

bool rig_requests_index(rig_requests *requests, const rig_trace *trace, rig_sites *sites,
                        bool sizes_apart, GError **error) {
    if (!list_requests(requests, trace, sites))
        return rig_no_memory(error);
    size_t count = requests->events.count;
    size_t kinds = requests->by_stack ? rig_stacks_count(trace->stacks)
                                      : sort_without_lines(requests, trace, sizes_apart);
    if (!kinds || !rig_array_pad(&requests->starts, kinds + 1) ||
        !rig_array_reserve(&requests->positions, count))
        return rig_no_memory(error);

    uint32_t *starts = requests->starts.items;
    for (size_t i = 0; i < count; i++)
        starts[requests->kinds.items[i]]++;
    for (size_t kind = 1; kind <= kinds; kind++)
        starts[kind] += starts[kind - 1];
    for (size_t i = count; i--;)
        requests->positions.items[--starts[requests->kinds.items[i]]] = (uint32_t)i;
    requests->positions.count = count;
    return true;
}

void rig_requests_clear(rig_requests *requests) {
    rig_array_clear(&requests->events);
    rig_array_clear(&requests->live);
    rig_array_clear(&requests->kinds);
    rig_array_clear(&requests->positions);
    rig_array_clear(&requests->starts);
}

/* Takes the longest gaps that make up `share` of the time, and all that are of a piece with them:
 * gaps within a burst are set off by an octave in which there are none. */
static uint32_t find_pause(const uint64_t *time_by_octave, double share, uint32_t span) {
    unsigned octave = OCTAVES;
    for (uint64_t time = 0; octave && (double)time < share * span;)
        time += time_by_octave[--octave];
    while (octave && time_by_octave[octave - 1])
        octave--;
    return UINT32_C(1) << MIN(octave, OCTAVES - 1);
}

static bool about_equal(uint64_t a, uint64_t b) {
    return 10 * MIN(a, b) >= 9 * MAX(a, b);
}

static rig_rhythm count_bursts(const rig_requests *requests, uint32_t kind, uint32_t pause,
                               uint32_t stride) {
    size_t count = 0;
    const uint32_t *positions = rig_positions_of(requests, kind, &count);
    rig_rhythm rhythm = {kind, 1, positions[0], positions[0], pause, stride};
    uint64_t earlier[2] = {0};
    uint64_t first_length = 0;
    uint64_t alike = 0;
    size_t whole = 0;
    for (size_t i = stride; i < count; i += stride) {
        if (positions[i] - positions[i - 1] < pause)
            continue;
        uint64_t length = positions[i] - rhythm.last;
        alike += about_equal(length, earlier[0]) || about_equal(length, earlier[1]) ? length : 0;
        first_length = first_length ? first_length : length;
        whole += requests->live.items[positions[i]] >= requests->live.items[rhythm.last];
        earlier[rhythm.rounds++ % 2] = length;
        rhythm.last = positions[i];
    }
    if (rhythm.rounds >= RIG_MIN_ROUNDS) {
        rhythm.regularity = (double)alike / (double)(rhythm.last - rhythm.first - first_length);
        rhythm.wholeness = (double)whole / (rhythm.rounds - 1);
    }
    return rhythm;
}

/* Says whether nearly all requests are followed by as many frees as the one `stride` before. */
static bool repeats(const rig_requests *requests, const uint32_t *positions, size_t count,
                    size_t stride, bool in_size_too) {
    size_t end = MIN(count - 1, STRIDE_SAMPLE);
    size_t alike = 0;
    for (size_t i = stride; i < end; i++) {
        const uint32_t *now = &requests->events.items[positions[i]];
        const uint32_t *then = &requests->events.items[positions[i - stride]];
        alike += now[1] - now[0] == then[1] - then[0] &&
                 (!in_size_too ||
                  requests->trace_events[*now].bytes == requests->trace_events[*then].bytes);
    }
    return end >= RIG_MIN_ROUNDS * stride && 10 * alike >= 9 * (end - stride);
}

/* One line may make several requests in each round. */
static uint32_t find_stride(const rig_requests *requests, const uint32_t *positions, size_t count) {
    for (int in_size_too = 1; in_size_too >= 0; in_size_too--) {
        for (uint32_t stride = 1; stride <= MAX_STRIDE; stride++) {
            if (repeats(requests, positions, count, stride, in_size_too))
                return stride;
        }
    }
    return 1;
}

rig_rhythm rig_rhythm_of(const rig_requests *requests, uint32_t kind, bool back_to_back) {
    size_t count = 0;
    const uint32_t *positions = rig_positions_of(requests, kind, &count);
    if (count < RIG_MIN_ROUNDS)
        return (rig_rhythm){kind};
    if (back_to_back)
        return count_bursts(requests, kind, 1, find_stride(requests, positions, count));
    uint64_t time_by_octave[OCTAVES] = {0};
    for (size_t i = 1; i < count; i++) {
        uint32_t gap = positions[i] - positions[i - 1];
        time_by_octave[g_bit_storage(gap) - 1] += gap;
    }
    /* A few long gaps are more likely epochs than steps, so then look closer. */
    static const double shares[] = {1.0 / 3, 0.6};
    uint32_t span = positions[count - 1] - positions[0];
    rig_rhythm rhythm = {0};
    for (size_t i = 0; i < G_N_ELEMENTS(shares) && rhythm.rounds < AMPLE_ROUNDS; i++) {
        uint32_t pause = find_pause(time_by_octave, shares[i], span);
        rhythm = count_bursts(requests, kind, MAX(pause, 2), 1);
    }
    return rhythm;
}
