#include "builtin.h"

/* One row for each allocator. ROW(x) names the table rig_x_allocator. */
#define ALLOCATORS(ROW)                                                                            \
    ROW(torch)                                                                                     \
    ROW(tight)                                                                                     \
    ROW(bfc)                                                                                       \
    ROW(rmm_pool)                                                                                  \
    ROW(rmm_arena)                                                                                 \
    ROW(rmm_binning)                                                                               \
    ROW(mps)                                                                                       \
    ROW(tlsf)                                                                                      \
    ROW(buddy)                                                                                     \
    ROW(direct)                                                                                    \
    ROW(null)                                                                                      \
    ROW(glibc)                                                                                     \
    ROW(jemalloc)                                                                                  \
    ROW(mimalloc)                                                                                  \
    ROW(tcmalloc)                                                                                  \
    ROW(tbb)                                                                                       \
    ROW(malloc)                                                                                    \
    ROW(cuda_malloc)                                                                               \
    ROW(cuda_async)

#define DECLARE(name) extern const rig_allocator_table rig_##name##_allocator;
#define ADDRESS(name) &rig_##name##_allocator,

ALLOCATORS(DECLARE)

const rig_allocator_table *const rig_builtin_allocators[] = {ALLOCATORS(ADDRESS) NULL};
