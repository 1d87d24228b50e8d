/* Runs a pattern, and writes down what it does as a trace. */
#ifndef ALLOCRIG_CATALOGUE_GENERATE_H
#define ALLOCRIG_CATALOGUE_GENERATE_H

#include "trace/trace.h"

#include <allocrig/pattern.h>

#define RIG_MAX_PATTERN_EVENTS (UINT32_C(1) << 28)

/* Returns the pattern's own options, followed by those that all patterns take. Free it. */
rig_option *rig_pattern_options(const rig_pattern *pattern);

/* `settings_text` is `key:value,...`, and `target` the name of the target that will replay it. */
rig_trace *rig_generate(const rig_pattern *pattern, const char *settings_text, const char *target,
                        GError **error);

#endif
