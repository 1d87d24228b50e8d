#include "analysis/tune/tuning.h"

#include "analysis/diagnose/steps.h"
#include "analysis/tune/limit.h"
#include "analysis/tune/trials.h"
#include "base/parallel.h"

enum { RUNNERS_UP = 2 };

typedef struct {
    rig_tuning *tuning;
    rig_target_spec *sim;
    GPtrArray *trials; /* Of the candidates, in their order. */
} finals;

static const rig_candidate *nominate(finals *state, const rig_trial *trial) {
    GPtrArray *candidates = state->tuning->candidates;
    unsigned index = candidates->len;
    if (trial && !g_ptr_array_find(state->trials, trial, &index)) {
        rig_candidate *added = g_new(rig_candidate, 1);
        *added = (rig_candidate){g_strdup(trial->conf), trial->expandable,
                                 g_new0(rig_tuned_figures, state->tuning->trace_count)};
        g_ptr_array_add(candidates, added);
        g_ptr_array_add(state->trials, (rig_trial *)trial);
    }
    return trial ? candidates->pdata[index] : NULL;
}

static void nominate_all(finals *state, const rig_trials *trials, bool any_fits) {
    rig_tuning *tuning = state->tuning;
    const rig_candidate *best =
        nominate(state, rig_trials_choose(trials, &(rig_choice){RIG_WHOLE}));
    for (unsigned i = 0; i < RUNNERS_UP; i++)
        nominate(state, rig_trials_choose(trials, &(rig_choice){RIG_WHOLE, false, state->trials}));
    const rig_candidate *plain =
        nominate(state, rig_trials_choose(trials, &(rig_choice){RIG_WHOLE, true}));
    if (any_fits) {
        tuning->best = best;
        tuning->best_without_expandable = plain;
        tuning->early_choice =
            nominate(state, rig_trials_choose(trials, &(rig_choice){RIG_FIRST_HALF}));
    }
    tuning->recorded = nominate(state, &trials->all.items[trials->recorded]);
    tuning->defaults = nominate(state, &trials->all.items[0]);
}

static bool measure_candidate(void *context, size_t index, GError **error) {
    const finals *state = context;
    const rig_tuning *tuning = state->tuning;
    size_t trace = index % tuning->trace_count;
    const rig_trial *trial = state->trials->pdata[index / tuning->trace_count];
    rig_candidate *candidate = tuning->candidates->pdata[index / tuning->trace_count];
    rig_tuned_figures *figures = &candidate->figures[trace];
    rig_job job = {tuning->traces[trace], trial->spec, state->sim, tuning->bounds[trace]};
    return rig_evaluate_memory(&job, &figures->evaluation, error) &&
           rig_smallest_limit(&job, &figures->smallest_limit_bytes, error);
}

static bool size_up_history(rig_tuning *tuning, size_t index, GError **error) {
    const rig_trace *trace = tuning->traces[index];
    g_autoptr(rig_sites) sites = rig_sites_new(trace);
    g_auto(rig_loops) loops = {0};
    if (!rig_require_history(trace, error) || !rig_find_loops(trace, sites, &loops, error))
        return false;
    tuning->too_short[index] = loops.main.marks.count < RIG_MIN_ROUNDS;
    return true;
}

static bool search(rig_tuning *tuning, unsigned torch_version, GError **error) {
    bool bounded = false;
    bool possible = true;
    for (size_t i = 0; i < tuning->trace_count; i++) {
        uint64_t bytes = rig_bounds_bytes(&tuning->bounds[i]);
        bounded |= bytes != RIG_UNLIMITED;
        possible &= tuning->traces[i]->summary.needed_bytes <= bytes;
    }
    g_auto(rig_trials) trials = {0};
    if (!rig_trials_plan(&trials, tuning, torch_version, error) ||
        (possible && !rig_trials_run(&trials, tuning, bounded, error)))
        return false;
    bool any_fits = possible && rig_trials_choose(&trials, &(rig_choice){RIG_WHOLE});
    if (!any_fits && !rig_trials_run(&trials, tuning, false, error))
        return false;
    tuning->settings_tried = trials.all.count;

    g_autoptr(rig_target_spec) sim = rig_target_spec_parse(NULL, NULL);
    g_autoptr(GPtrArray) nominated = g_ptr_array_new();
    finals state = {tuning, sim, nominated};
    nominate_all(&state, &trials, any_fits);
    if (!rig_parallel_for("finding the smallest caps", nominated->len * tuning->trace_count,
                          measure_candidate, &state, error))
        return false;
    if (any_fits)
        tuning->answer =
            rig_candidate_fit(tuning, tuning->best) == RIG_FITS ? RIG_TUNED : RIG_TUNED_UNSURE;
    else
        tuning->answer = possible ? RIG_NO_SETTING : RIG_NOTHING_CAN_FIT;
    return true;
}

static void free_candidate(void *item) {
    rig_candidate *candidate = item;
    g_free(candidate->conf);
    g_free(candidate->figures);
    g_free(candidate);
}

rig_tuning *rig_tune(const rig_trace *const *traces, size_t trace_count,
                     const rig_bounds_request *request, unsigned torch_version, GError **error) {
    g_autoptr(rig_tuning) tuning = g_new(rig_tuning, 1);
    *tuning = (rig_tuning){traces, trace_count, g_new0(rig_bounds, trace_count),
                           g_new0(bool, trace_count),
                           .candidates = g_ptr_array_new_with_free_func(free_candidate)};
    for (size_t i = 0; i < trace_count; i++) {
        tuning->bounds[i] = rig_bounds_resolve(request, traces[i]);
        if (!size_up_history(tuning, i, error))
            return NULL;
    }
    return search(tuning, torch_version, error) ? g_steal_pointer(&tuning) : NULL;
}

void rig_tuning_free(rig_tuning *tuning) {
    g_free(tuning->bounds);
    g_free(tuning->too_short);
    g_ptr_array_unref(tuning->candidates);
    g_free(tuning);
}

uint64_t rig_candidate_peak_bytes(const rig_tuning *tuning, const rig_candidate *candidate) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < tuning->trace_count; i++)
        bytes = MAX(bytes, candidate->figures[i].evaluation.outcome.peak.reserved_bytes);
    return bytes;
}

uint64_t rig_candidate_limit_bytes(const rig_tuning *tuning, const rig_candidate *candidate) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < tuning->trace_count; i++)
        bytes = MAX(bytes, candidate->figures[i].smallest_limit_bytes);
    return bytes;
}

rig_fit rig_candidate_fit(const rig_tuning *tuning, const rig_candidate *candidate) {
    rig_fit fit = RIG_FITS;
    for (size_t i = 0; i < tuning->trace_count && fit != RIG_DOES_NOT_FIT; i++) {
        if (candidate->figures[i].evaluation.fit != RIG_FITS)
            fit = candidate->figures[i].evaluation.fit;
    }
    return fit;
}
