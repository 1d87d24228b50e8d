/* tcmalloc: the system's own copy, from gperftools.
 *
 * Algorithm. Small requests come from a cache for each thread, refilled in batches from central
 * lists by size class. Those, and large requests, take spans from one page heap by best fit.
 * TCMALLOC_* variables configure it.
 *
 * Source. Ghemawat and Menage, "TCMalloc: Thread-Caching Malloc".
 *
 * Worst case. Large requests share one lock, and free spans go back to the kernel only slowly, so
 * it stays near its peak. */
#include "malloc_library.h"

static const rig_malloc_source source = {{"libtcmalloc_minimal.so.4", "libtcmalloc.so.4"},
                                         "tc_",
                                         "tc_malloc_size",
                                         "libgoogle-perftools-dev"};

static rig_status check(const rig_value *values, rig_message *why) {
    (void)values;
    return rig_malloc_check(&source, why);
}

static rig_status create(const rig_allocator_setup *setup, rig_allocator **allocator,
                         rig_message *why) {
    return rig_malloc_create(&source, setup, allocator, why);
}

static void flush(rig_allocator *allocator) {
    void (*release)(void) = rig_malloc_function(allocator, "MallocExtension_", "ReleaseFreeMemory");
    if (release)
        release();
}

const rig_allocator_table rig_tcmalloc_allocator = {
    RIG_MALLOC_HEADER,
    .name = "tcmalloc",
    .summary = "the real tcmalloc (gperftools): thread caches over a page heap",
    .create = create,
    .destroy = rig_malloc_destroy,
    .free = rig_malloc_free,
    .check = check,
    .flush = flush,
};
