#include "stress/trial.h"

#include "replay/crew.h"
#include "stress/difference.h"
#include "stress/jostle.h"

enum { RACE_EVENTS = 200000, MOST_RACES = 50 };

/* The driver fails with RIG_INVALID only if it is asked for nonsense. */
static bool check_device(const rig_replay *replay, rig_outcome *outcome, GError **error) {
    g_autoptr(GError) failure = NULL;
    if (rig_replay_outcome(replay, outcome, &failure))
        return true;
    if (failure->code == RIG_ERROR_INPUT)
        rig_found(RIG_FOUND_MISUSE, "%s", failure->message);
    g_propagate_error(error, g_steal_pointer(&failure));
    return false;
}

static bool play_in_order(const rig_job *job, rig_trial_result *result, GError **error) {
    g_autoptr(rig_replay) replay = rig_replay_open(job, error);
    if (!replay)
        return false;
    size_t count = job->trace->events.count;
    for (size_t i = 0; i < count; i++) {
        rig_guard_whereabouts->event = i;
        if (!rig_replay_advance(replay, i + 1))
            break;
    }
    rig_guard_whereabouts->event = RIG_NO_EVENT;
    rig_outcome outcome;
    bool played = check_device(replay, &outcome, error);
    result->events = rig_replay_position(replay);
    result->peak = outcome.peak;
    return played;
}

static bool play_on_threads(const rig_job *job, rig_trial_result *result, GError **error) {
    g_autoptr(rig_replay) replay = rig_replay_open(job, error);
    g_autoptr(rig_crew) crew = replay ? rig_crew_new(replay, error) : NULL;
    if (!crew)
        return false;
    timer_t jostling = rig_jostle_start();
    rig_crew_race(crew);
    rig_jostle_stop(jostling);
    result->events = rig_crew_position(crew);
    rig_outcome outcome;
    return check_device(replay, &outcome, error);
}

bool rig_trial_run(const rig_trial *trial, rig_trial_result *result, GError **error) {
    /* A recording's addresses hold only for the recorded allocator, and may overlap otherwise. */
    rig_trace requests = *trial->job.trace;
    requests.recording = (rig_recording){.peak_reserved_bytes = RIG_UNKNOWN};
    rig_job job = trial->job;
    job.trace = &requests;
    *result = (rig_trial_result){0};
    if (trial->original)
        return rig_find_difference(&job, trial->original, result, error);

    g_autoptr(rig_checker) checker = rig_checker_attach(&job, trial->fault, trial->threaded);
    bool played = (trial->threaded ? play_on_threads : play_in_order)(&job, result, error);
    rig_guard_enter(NULL);
    result->tally = rig_checker_tally(checker);
    if (result->tally.creation == RIG_OK)
        return played;
    g_clear_error(error);
    return true;
}

bool rig_trial_sweep(const rig_trial *trial, rig_sweep *sweep, GError **error) {
    rig_trial faulty = *trial;
    rig_trial_result result;
    sweep->fault = faulty.fault = (rig_fault){0};
    if (!rig_trial_run(&faulty, &result, error))
        return false;
    uint64_t calls = result.tally.refusable_calls;
    for (int lasting = 0; lasting <= 1; lasting++) {
        for (uint64_t call = 1; call <= calls; call++) {
            sweep->fault = faulty.fault = (rig_fault){call, lasting};
            sweep->runs++;
            if (!rig_trial_run(&faulty, &result, error))
                return false;
        }
    }
    sweep->fault = (rig_fault){0};
    return true;
}

bool rig_trial_race(const rig_trial *trial, GError **error) {
    size_t races = RACE_EVENTS / (trial->job.trace->events.count + 1);
    rig_trial_result result;
    for (size_t i = 0; i < CLAMP(races, 1, MOST_RACES); i++) {
        if (!rig_trial_run(trial, &result, error))
            return false;
    }
    return true;
}

bool rig_job_can_race(const rig_job *job) {
    return job->trace->summary.threads > 1 && job->allocator->table.flags & RIG_THREAD_SAFE;
}

double rig_default_hang_seconds(const rig_target_spec *target) {
    /* A real GPU can take seconds to start, or to map tens of gigabytes. */
    return target->driver->simulated || target->driver->host_memory ? 2 : 30;
}

static bool check_every_way(const void *context, void *unused, GError **error) {
    (void)unused;
    rig_trial trial = *(const rig_trial *)context;
    rig_trial_result result;
    trial.threaded = false;
    trial.job.measured = true;
    if (!rig_trial_run(&trial, &result, error))
        return false;
    trial.job.measured = false;
    if (!rig_trial_run(&trial, &result, error))
        return false;
    trial.threaded = true;
    return trial.original || !rig_job_can_race(&trial.job) || rig_trial_race(&trial, error);
}

bool rig_check_trial(const rig_trial *trial, double hang_seconds, bool quiet, rig_finding *finding,
                     GError **error) {
    /* One call may have to visit every block, as a flush does. */
    hang_seconds += 2e-6 * trial->job.trace->summary.slots;
    rig_guarded guarded = {check_every_way, trial, .hang_seconds = hang_seconds, .quiet = quiet};
    return rig_guard_run(&guarded, finding, error);
}
