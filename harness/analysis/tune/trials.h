/* The broad search: one quick replay of each setting on each trace, and their ranking. */
#ifndef ALLOCRIG_ANALYSIS_TUNE_TRIALS_H
#define ALLOCRIG_ANALYSIS_TUNE_TRIALS_H

#include "analysis/tune/tuning.h"

/* The worst over all traces. */
typedef struct {
    bool fits;     /* False too for a replay that was given up as hopeless. */
    bool strained; /* It had to give memory back to fit: by retries, or by collection. */
    uint64_t peak_bytes;
    uint64_t calls;
} rig_score;

typedef enum { RIG_FIRST_HALF, RIG_WHOLE, RIG_SPANS } rig_history_span;

typedef struct {
    rig_allocator_spec *spec;
    char *conf;
    unsigned options;
    bool expandable, collects;
    bool on_offer; /* The tuning's release has it. The recorded settings may be of a later one. */
    rig_score scores[RIG_SPANS];
} rig_trial;

typedef struct {
    RIG_ARRAY(rig_trial) all; /* The defaults come first. */
    size_t recorded;          /* The settings of all the recordings, or else the defaults. */
    /* What a late history's own start adds to the peak of its recorded settings. Trials start empty
     * and so escape it, but a real run without expandable segments would not. */
    uint64_t inherited_waste_bytes;
} rig_trials;

bool rig_trials_plan(rig_trials *trials, const rig_tuning *tuning, GError **error);
void rig_trials_clear(rig_trials *trials);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(rig_trials, rig_trials_clear)

/* Scores every trial, with or without the tuning's bounds. */
bool rig_trials_run(rig_trials *trials, const rig_tuning *tuning, bool bounded, GError **error);

typedef struct {
    rig_history_span span;
    bool without_expandable;
    const GPtrArray *passed_over; /* Trials. May be NULL. */
} rig_choice;

/* Returns the best trial that fits, or NULL. One that fits without strain beats one that does not.
 * Among those within 1% of the lowest peak, or all that strain, the fewest options win. */
const rig_trial *rig_trials_choose(const rig_trials *trials, const rig_choice *choice);

#endif
