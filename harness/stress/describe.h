/* The results of stress runs, as JSON rows and as text. */
#ifndef ALLOCRIG_STRESS_DESCRIBE_H
#define ALLOCRIG_STRESS_DESCRIBE_H

#include "results/json.h"
#include "stress/campaign.h"

typedef struct {
    const rig_allocator_spec *allocator;
    rig_campaign_result result;
    char *path;    /* Of the saved trace, or NULL. */
    char *command; /* That replays it. */
} rig_stress_row;

/* `searched` says that the rows come from rig_campaign_search. */
void rig_add_stress_row(cJSON *document, const rig_stress_row *row, const char *target,
                        bool searched);
void rig_describe_stress(const rig_stress_row *rows, size_t count, bool searched, GString *text);

/* Appends "KIND: in CALL, at event N: what happened". */
void rig_describe_finding(const rig_finding *finding, rig_fault fault, GString *text);

#endif
