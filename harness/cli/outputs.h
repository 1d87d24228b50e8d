/* For commands that write several files. */
#ifndef ALLOCRIG_CLI_OUTPUTS_H
#define ALLOCRIG_CLI_OUTPUTS_H

#include "base/error.h"

/* Checks, before the long work, that each path can be written, is none of the inputs, and is none
 * of the others. NULL paths pass. Sets `quiet` if one of them is standard output. */
bool rig_check_outputs(const char *const *paths, size_t count, const char *const *inputs,
                       bool *quiet, GError **error);

#endif
