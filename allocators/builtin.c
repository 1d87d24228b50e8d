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

/* Weak, so that a build may leave an allocator's file out. */
#define DECLARE(name) extern const rig_allocator_table rig_##name##_allocator __attribute__((weak));
#define ADDRESS(name) &rig_##name##_allocator,

ALLOCATORS(DECLARE)

const rig_allocator_table *rig_builtin_allocators[] = {ALLOCATORS(ADDRESS) NULL};

__attribute__((constructor)) static void close_gaps(void) {
    size_t count = 0;
    for (size_t i = 0; i < sizeof rig_builtin_allocators / sizeof *rig_builtin_allocators; i++) {
        if (rig_builtin_allocators[i])
            rig_builtin_allocators[count++] = rig_builtin_allocators[i];
    }
    rig_builtin_allocators[count] = NULL;
}
