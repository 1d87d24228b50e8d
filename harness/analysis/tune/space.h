/* The settings that `tune` tries. */
#ifndef ALLOCRIG_ANALYSIS_TUNE_SPACE_H
#define ALLOCRIG_ANALYSIS_TUNE_SPACE_H

#include "base/error.h"

/* Returns PYTORCH_CUDA_ALLOC_CONF strings that this release accepts, the empty one first. The
 * collection threshold does nothing without a cap, so it is among them only if `capped`. */
GPtrArray *rig_settings_to_try(unsigned torch_version, bool capped);

#endif
