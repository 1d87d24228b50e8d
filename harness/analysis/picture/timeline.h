/* A replay's memory over time, in a bounded number of columns. */
#ifndef ALLOCRIG_ANALYSIS_TIMELINE_H
#define ALLOCRIG_ANALYSIS_TIMELINE_H

#include "replay/evaluate.h"

/* Each column holds the most that each figure reached during its events, so no peak is lost.
 * Inherited blocks are there from the first column. */
typedef struct {
    RIG_ARRAY(rig_usage) columns; /* Fewer than planned if the replay ran out of memory. */
    size_t planned_columns;
} rig_timeline;

/* Says whether a job that has been evaluated can be played again here, and followed closely. */
bool rig_can_picture(const rig_job *job, const rig_evaluation *evaluation);

bool rig_timeline_make(const rig_job *job, size_t most_columns, rig_timeline *timeline,
                       GError **error);
void rig_timeline_clear(rig_timeline *timeline);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(rig_timeline, rig_timeline_clear)

#endif
