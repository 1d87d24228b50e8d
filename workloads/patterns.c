#include "patterns.h"

/* One row for each pattern. ROW(x) names rig_x_pattern, in patterns/x.c. */
#define PATTERNS(ROW)                                                                              \
    ROW(inline_cuda)                                                                               \
    ROW(masked_rewrite)                                                                            \
    ROW(normalize_inplace)                                                                         \
    ROW(frame_held)                                                                                \
    ROW(large_cpu_tensor)                                                                          \
    ROW(loss_sum)                                                                                  \
    ROW(slice_pins_base)                                                                           \
    ROW(lstm_graph_data)                                                                           \
    ROW(reference_cycle)                                                                           \
    ROW(collective_lag)                                                                            \
    ROW(split_segment)                                                                             \
    ROW(pinned_rounding)                                                                           \
    ROW(doubling_regions)                                                                          \
    ROW(growing_kv_cache)                                                                          \
    ROW(fresh_streams)                                                                             \
    ROW(cublas_workspace)                                                                          \
    ROW(full_logits)                                                                               \
    ROW(checkpoint_load)                                                                           \
    ROW(clip_graphs)                                                                               \
    ROW(fft_plans)                                                                                 \
    ROW(random_lifetimes)                                                                          \
    ROW(producer_consumer)                                                                         \
    ROW(fragmentation_adversary)

#define DECLARE(name) extern const rig_pattern rig_##name##_pattern;
#define ADDRESS(name) &rig_##name##_pattern,

PATTERNS(DECLARE)

const rig_pattern *const rig_patterns[] = {PATTERNS(ADDRESS) NULL};
