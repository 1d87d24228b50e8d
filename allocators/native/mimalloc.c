/* mimalloc: the system's own copy.
 *
 * Algorithm. Each thread owns pages of one size class, each with its own free list. A free from
 * another thread goes on a second, atomic list of that page, which the owner collects later.
 * MIMALLOC_* variables configure it.
 *
 * Source. Leijen, Zorn and de Moura, "Mimalloc: Free List Sharding in Action", 2019.
 *
 * Worst case. One live block keeps its page, and blocks freed by other threads are of no use until
 * their owner allocates again. */
#include "malloc_library.h"

static const rig_malloc_source source = {{"libmimalloc.so.2", "libmimalloc.so.3", "libmimalloc.so"},
                                         "mi_",
                                         "mi_usable_size",
                                         "libmimalloc-dev"};

static rig_status check(const rig_value *values, rig_message *why) {
    (void)values;
    return rig_malloc_check(&source, why);
}

static rig_status create(const rig_allocator_setup *setup, rig_allocator **allocator,
                         rig_message *why) {
    return rig_malloc_create(&source, setup, allocator, why);
}

static void flush(rig_allocator *allocator) {
    void (*collect)(bool force) = rig_malloc_function(allocator, "mi_", "collect");
    if (collect)
        collect(true);
}

const rig_allocator_table rig_mimalloc_allocator = {
    RIG_MALLOC_HEADER,
    .name = "mimalloc",
    .summary = "the real mimalloc: a free list for each page of each thread",
    .create = create,
    .destroy = rig_malloc_destroy,
    .free = rig_malloc_free,
    .check = check,
    .flush = flush,
};
