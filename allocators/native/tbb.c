/* tbb: the system's own copy of oneTBB's scalable allocator.
 *
 * Algorithm. Each thread owns slabs of 16 KiB, each for one size class, with a second free list for
 * other threads. Larger blocks are cached by size, over a back end that merges free neighbours.
 *
 * Source. Kukanov and Voss, "The Foundations for Scalable Multi-core Software in Intel Threading
 * Building Blocks", 2007.
 *
 * Worst case. A cached large block serves only its own size class, so sizes that keep changing
 * pile up until they age out. */
#include "malloc_library.h"

static const rig_malloc_source source = {
    {"libtbbmalloc.so.2"}, "scalable_", "scalable_msize", "libtbbmalloc2"};

static rig_status check(const rig_value *values, rig_message *why) {
    (void)values;
    return rig_malloc_check(&source, why);
}

static rig_status create(const rig_allocator_setup *setup, rig_allocator **allocator,
                         rig_message *why) {
    return rig_malloc_create(&source, setup, allocator, why);
}

static void flush(rig_allocator *allocator) {
    enum { CLEAN_ALL_BUFFERS };
    int (*command)(int, void *) = rig_malloc_function(allocator, "scalable_", "allocation_command");
    if (command)
        command(CLEAN_ALL_BUFFERS, NULL);
}

const rig_allocator_table rig_tbb_allocator = {
    RIG_MALLOC_HEADER,
    .name = "tbb",
    .summary = "the real oneTBB scalable allocator: slabs for each thread, and a large-block cache",
    .create = create,
    .destroy = rig_malloc_destroy,
    .free = rig_malloc_free,
    .check = check,
    .flush = flush,
};
