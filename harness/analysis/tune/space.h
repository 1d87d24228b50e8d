/* The settings that `tune` tries. */
#ifndef ALLOCRIG_ANALYSIS_TUNE_SPACE_H
#define ALLOCRIG_ANALYSIS_TUNE_SPACE_H

#include "base/error.h"

typedef struct {
    unsigned release;
    bool capped; /* The collection threshold does nothing without a cap. */
    uint64_t largest_request_bytes;
} rig_search_space;

/* Returns the PYTORCH_CUDA_ALLOC_CONF strings that this release accepts and that can make a
 * difference, the empty one first. */
GPtrArray *rig_settings_to_try(const rig_search_space *space);

/* Returns the first release in which a PYTORCH_CUDA_ALLOC_CONF string means what it does in
 * `release`, or 0 for the empty one. */
unsigned rig_release_needed(const char *conf, unsigned release);

#endif
