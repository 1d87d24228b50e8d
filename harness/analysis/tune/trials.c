#include "analysis/tune/trials.h"

#include "analysis/tune/space.h"
#include "base/parallel.h"

/* Events between two looks at whether a replay can still place. */
enum { STRIDE = 2048 };

/* Returns NULL unless PyTorch's allocator made the trace. */
static rig_allocator_spec *recorded_settings(const rig_trace *trace) {
    g_autoptr(rig_allocator_spec) spec = rig_recorded_allocator(trace);
    return spec && rig_is_torch_model(&spec->table) ? g_steal_pointer(&spec) : NULL;
}

/* Returns NULL unless all the traces were recorded with the same. */
static rig_allocator_spec *common_settings(const rig_tuning *tuning) {
    g_autoptr(rig_allocator_spec) first = recorded_settings(tuning->traces[0]);
    for (size_t i = 1; first && i < tuning->trace_count; i++) {
        g_autoptr(rig_allocator_spec) other = recorded_settings(tuning->traces[i]);
        if (!other || !rig_allocator_specs_agree(first, other))
            return NULL;
    }
    return g_steal_pointer(&first);
}

static bool is_expandable(const rig_allocator_spec *spec) {
    size_t i = 0;
    while (strcmp(spec->table.options[i].name, "expandable_segments") != 0)
        i++;
    return spec->settings.values[i].flag;
}

static void add_trial(rig_trials *trials, rig_allocator_spec *spec, unsigned release) {
    rig_trial *trial = &trials->all.items[trials->all.count++];
    *trial =
        (rig_trial){.spec = spec, .conf = rig_torch_conf(spec), .expandable = is_expandable(spec)};
    trial->on_offer = rig_first_release_for(spec, release) == release;
    for (size_t i = 0; spec->table.options[i].name; i++)
        trial->options += spec->settings.values[i].given;
    trial->collects = strstr(trial->conf, "garbage_collection_threshold") != NULL;
}

static uint64_t largest_request(const rig_tuning *tuning) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < tuning->trace_count; i++) {
        const rig_trace *trace = tuning->traces[i];
        for (size_t event = 0; event < trace->events.count; event++)
            bytes = MAX(bytes, trace->events.items[event].bytes);
    }
    return bytes;
}

bool rig_trials_plan(rig_trials *trials, const rig_tuning *tuning, GError **error) {
    bool capped = false;
    for (size_t i = 0; i < tuning->trace_count; i++)
        capped |= tuning->bounds[i].limit_bytes != RIG_UNLIMITED;
    rig_search_space space = {tuning->release, capped, largest_request(tuning)};
    g_autoptr(GPtrArray) confs = rig_settings_to_try(&space);
    if (!rig_array_reserve(&trials->all, confs->len + 1))
        return rig_no_memory(error);
    g_autoptr(rig_allocator_spec) recorded = common_settings(tuning);

    for (unsigned i = 0; i < confs->len; i++) {
        g_autofree char *text = g_strconcat("torch,", confs->pdata[i], NULL);
        rig_allocator_spec *spec = rig_allocator_spec_parse(text, error);
        if (!spec)
            return false;
        if (recorded && rig_allocator_specs_agree(spec, recorded)) {
            g_clear_pointer(&recorded, rig_allocator_spec_free);
            trials->recorded = trials->all.count;
        }
        add_trial(trials, spec, tuning->release);
    }
    if (recorded) {
        trials->recorded = trials->all.count;
        add_trial(trials, g_steal_pointer(&recorded), tuning->release);
    }
    return true;
}

void rig_trials_clear(rig_trials *trials) {
    for (size_t i = 0; i < trials->all.count; i++) {
        rig_allocator_spec_free(trials->all.items[i].spec);
        g_free(trials->all.items[i].conf);
    }
    rig_array_clear(&trials->all);
}

typedef struct {
    rig_trials *trials;
    const rig_tuning *tuning;
    const rig_target_spec *sim;
    bool bounded;
    bool simple;               /* This round is for the settings of one option at most. */
    uint64_t give_up_bytes[2]; /* Without expandable segments, and with. */
} heat;

/* Plays on to `end`, and adds the result to `score`. */
static bool score_span(rig_replay *replay, size_t end, uint64_t give_up_bytes, rig_score *score,
                       GError **error) {
    const rig_device_counters *counters = rig_device_read(rig_replay_device(replay));
    size_t position = rig_replay_position(replay);
    while (position < end && counters->peak_reserved_bytes <= give_up_bytes &&
           rig_replay_race(replay, MIN(end, position + STRIDE)))
        position = rig_replay_position(replay);

    rig_outcome outcome;
    if (!rig_replay_outcome(replay, &outcome, error))
        return false;
    score->fits &= position >= end && outcome.oom_event == RIG_NO_EVENT;
    score->strained |= outcome.figures.retries > 0;
    score->peak_bytes = MAX(score->peak_bytes, counters->peak_reserved_bytes);
    score->calls = MAX(score->calls, counters->calls);
    return true;
}

static bool run_trial(void *context, size_t index, GError **error) {
    const heat *state = context;
    rig_trial *trial = &state->trials->all.items[index];
    if ((trial->options <= 1 || index == state->trials->recorded) != state->simple)
        return true;
    trial->scores[RIG_FIRST_HALF] = trial->scores[RIG_WHOLE] =
        (rig_score){.fits = true, .strained = trial->collects};
    uint64_t give_up_bytes = state->give_up_bytes[trial->expandable];
    for (size_t i = 0; i < state->tuning->trace_count && trial->scores[RIG_FIRST_HALF].fits; i++) {
        const rig_trace *trace = state->tuning->traces[i];
        /* Peaks compare fairly only from the same start, but whether a setting fits should come
         * from the truest one. */
        rig_job job = {trace, trial->spec, state->sim,
                       state->bounded ? state->tuning->bounds[i] : RIG_UNBOUNDED,
                       .start_empty = !state->bounded};
        size_t half = trace->inherited + (trace->events.count - trace->inherited) / 2;
        g_autoptr(rig_replay) replay = rig_replay_open(&job, error);
        if (!replay ||
            !score_span(replay, half, give_up_bytes, &trial->scores[RIG_FIRST_HALF], error) ||
            !score_span(replay, trace->events.count, give_up_bytes, &trial->scores[RIG_WHOLE],
                        error))
            return false;
    }
    return true;
}

static bool measure_inherited_waste(const heat *state, GError **error) {
    rig_trials *trials = state->trials;
    for (size_t i = 0; i < state->tuning->trace_count; i++) {
        const rig_trace *trace = state->tuning->traces[i];
        g_autoptr(rig_allocator_spec) recorded = recorded_settings(trace);
        if (trace->recording.segments.count == 0 || !recorded || is_expandable(recorded))
            continue;
        rig_job job = {trace, recorded, state->sim, RIG_UNBOUNDED, .start_empty = true};
        rig_outcome empty;
        if (!rig_replay_whole(&job, &empty, error))
            return false;
        uint64_t real_bytes = MAX(trace->recording.peak_reserved_bytes, empty.peak.reserved_bytes);
        trials->inherited_waste_bytes =
            MAX(trials->inherited_waste_bytes,
                MIN(real_bytes - empty.peak.reserved_bytes, RIG_MAX_BYTES));
    }
    return true;
}

bool rig_trials_run(rig_trials *trials, const rig_tuning *tuning, bool bounded, GError **error) {
    g_autoptr(rig_target_spec) sim = rig_target_spec_parse(NULL, NULL);
    heat state = {trials, tuning, sim, bounded, true, {RIG_UNLIMITED, RIG_UNLIMITED}};
    if (!measure_inherited_waste(&state, error) ||
        !rig_parallel_for("tuning", trials->all.count, run_trial, &state, error))
        return false;

    /* A setting of several options is given up once it is well above the best simple one. */
    for (size_t i = 0; i < trials->all.count; i++) {
        const rig_trial *trial = &trials->all.items[i];
        const rig_score *score = &trial->scores[RIG_WHOLE];
        uint64_t *give_up_bytes = &state.give_up_bytes[trial->expandable];
        if (trial->options <= 1 && score->fits && !score->strained)
            *give_up_bytes = MIN(*give_up_bytes, score->peak_bytes + score->peak_bytes / 50);
    }
    state.simple = false;
    return rig_parallel_for("tuning", trials->all.count, run_trial, &state, error);
}

static bool is_eligible(const rig_trial *trial, const rig_choice *choice) {
    return trial->on_offer && trial->scores[choice->span].fits &&
           !(choice->without_expandable && trial->expandable) &&
           !(choice->passed_over &&
             g_ptr_array_find((GPtrArray *)choice->passed_over, trial, NULL));
}

static bool is_plainer(const rig_trial *a, const rig_trial *b, rig_history_span span) {
    const rig_score *x = &a->scores[span];
    const rig_score *y = &b->scores[span];
    if (a->options != b->options)
        return a->options < b->options;
    /* Close to a cap, pages leave the most room for what the history has not shown. */
    if (x->strained && a->expandable != b->expandable && a->options > 0)
        return a->expandable;
    return x->calls != y->calls ? x->calls < y->calls : x->peak_bytes < y->peak_bytes;
}

/* Lower is better. Under strain every peak is about the cap, so those all rank alike. */
static uint64_t rank_of(const rig_trials *trials, const rig_trial *trial, rig_history_span span) {
    const rig_score *score = &trial->scores[span];
    if (score->strained)
        return 2 * RIG_MAX_BYTES;
    return score->peak_bytes + (trial->expandable ? 0 : trials->inherited_waste_bytes);
}

const rig_trial *rig_trials_choose(const rig_trials *trials, const rig_choice *choice) {
    const rig_trial *end = trials->all.items + trials->all.count;
    uint64_t lowest = 2 * RIG_MAX_BYTES;
    for (const rig_trial *trial = trials->all.items; trial < end; trial++) {
        if (is_eligible(trial, choice))
            lowest = MIN(lowest, rank_of(trials, trial, choice->span));
    }
    const rig_trial *best = NULL;
    for (const rig_trial *trial = trials->all.items; trial < end; trial++) {
        if (is_eligible(trial, choice) &&
            rank_of(trials, trial, choice->span) <= lowest + lowest / 100 &&
            (!best || is_plainer(trial, best, choice->span)))
            best = trial;
    }
    return best;
}
