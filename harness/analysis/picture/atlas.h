/* Where a replay put its blocks, and for how long. */
#ifndef ALLOCRIG_ANALYSIS_ATLAS_H
#define ALLOCRIG_ANALYSIS_ATLAS_H

#include "replay/replay.h"

/* Addresses held from one event up to another. */
typedef struct {
    uint64_t address, bytes;
    uint32_t start, end;
} rig_patch;

/* Only the patches that cover most of a picture are kept, as the rest would not show. */
typedef struct {
    RIG_ARRAY(rig_patch) kept;
    size_t most;
    uint64_t total;
    double least_area; /* Of those kept, once some have been dropped. */
} rig_patches;

/* A span at one moment. A used one has the event that allocated it, or else RIG_NO_EVENT. */
typedef struct {
    rig_span span;
    size_t event;
} rig_owned_span;

typedef RIG_ARRAY(rig_owned_span) rig_owned_spans;

typedef struct {
    rig_patches blocks;     /* Each starts at the event that allocated it. */
    rig_patches reserved;   /* Regions and mapped pages. */
    rig_owned_spans layout; /* As the allocator's walk gives them. */
} rig_atlas;

/* Takes the layout just before `layout_event`, or where the replay stops if that is sooner. */
bool rig_atlas_make(const rig_job *job, size_t most_patches, size_t layout_event, rig_atlas *atlas,
                    GError **error);
void rig_atlas_clear(rig_atlas *atlas);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(rig_atlas, rig_atlas_clear)

/* Walks a replay where it stands, and names the owner of each used span. */
bool rig_take_layout(const rig_replay *replay, const rig_trace *trace, rig_owned_spans *layout,
                     GError **error);

#endif
