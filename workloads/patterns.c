#include "patterns.h"

/* One row for each pattern. ROW(x) names rig_x_pattern, in patterns/x.c. */
#define PATTERNS(ROW)                                                                              \
    ROW(inline_cuda)                                                                               \
    ROW(masked_rewrite)                                                                            \
    ROW(normalize_inplace)                                                                         \
    ROW(frame_held)                                                                                \
    ROW(large_cpu_tensor)                                                                          \
    ROW(random_lifetimes)                                                                          \
    ROW(producer_consumer)                                                                         \
    ROW(fragmentation_adversary)

#define DECLARE(name) extern const rig_pattern rig_##name##_pattern;
#define ADDRESS(name) &rig_##name##_pattern,

PATTERNS(DECLARE)

const rig_pattern *const rig_patterns[] = {PATTERNS(ADDRESS) NULL};
