/* Finds the largest number with which a command fits, taking it that a larger one needs no less. */
#ifndef ALLOCRIG_DRY_RUN_FIT_H
#define ALLOCRIG_DRY_RUN_FIT_H

#include "dry_run/dry_run.h"

#define RIG_FIT_PLACEHOLDER "{}"

/* One dry run. The figures are those of its fullest GPU. */
typedef struct {
    uint64_t value;
    bool out_of_memory;
    rig_certainty certainty;
    uint64_t peak_live_bytes, peak_requested_bytes, peak_reserved_bytes, peak_used_bytes;
} rig_try;

typedef struct {
    RIG_ARRAY(rig_try) tries; /* In order of value. */
    uint64_t largest;         /* RIG_UNKNOWN if nothing fits. */
    rig_certainty certainty;  /* The lesser of the tries on either side of the limit. */
    rig_dry_run_result run;   /* With `largest`, or else with the lowest value. */
} rig_fit_result;

/* Is told of each try as it ends. */
typedef void rig_try_listener(const rig_try *done);

/* A try that fails for another reason than memory is an error, which quotes the command's last
 * output. The rest of its output is dropped. Clear the result whether or not this succeeds. */
bool rig_find_fit(const rig_dry_run_setup *setup, const char *const *command, uint64_t low,
                  uint64_t high, rig_try_listener *listener, rig_fit_result *result,
                  GError **error);
void rig_fit_result_clear(rig_fit_result *result);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(rig_fit_result, rig_fit_result_clear)

#endif
