/* The patterns that come with the program. */
#ifndef ALLOCRIG_WORKLOADS_PATTERNS_H
#define ALLOCRIG_WORKLOADS_PATTERNS_H

#include <allocrig/pattern.h>

/* Ends with NULL. */
extern const rig_pattern *const rig_patterns[];

#endif
