/* jemalloc: the system's own copy.
 *
 * Algorithm. Small requests take slots in slabs of one size class, through a cache for each thread.
 * Large ones take extents. Threads are spread over arenas, and unused pages go back to the kernel
 * as they age, over ten seconds by default. MALLOC_CONF configures it.
 *
 * Source. Evans, "A Scalable Concurrent malloc(3) Implementation for FreeBSD", 2006.
 *
 * Worst case. Four size classes to each doubling waste up to 20% of a block, and one live slot
 * keeps its slab. A replay is faster than the program was, so fewer pages have aged. */
#include "malloc_library.h"

/* jemalloc keeps its thread state in static TLS, of which glibc spares too little for a library
 * that is loaded late. On x86-64 glibc rounds that area up to its strictest alignment, so this
 * makes the room that otherwise takes GLIBC_TUNABLES and a restart. */
__attribute__((used)) static _Thread_local _Alignas(16384) char room_in_static_tls;

static const rig_malloc_source source = {{"libjemalloc.so.2"}, "", NULL, "libjemalloc2"};

static rig_status check(const rig_value *values, rig_message *why) {
    (void)values;
    return rig_malloc_check(&source, why);
}

static rig_status create(const rig_allocator_setup *setup, rig_allocator **allocator,
                         rig_message *why) {
    return rig_malloc_create(&source, setup, allocator, why);
}

static void flush(rig_allocator *allocator) {
    int (*control)(const char *, void *, size_t *, void *, size_t) =
        rig_malloc_function(allocator, "", "mallctl");
    if (!control)
        return;
    control("thread.tcache.flush", NULL, NULL, NULL, 0);
    control("arena.4096.purge", NULL, NULL, NULL, 0); /* 4096 is MALLCTL_ARENAS_ALL. */
}

const rig_allocator_table rig_jemalloc_allocator = {
    RIG_MALLOC_HEADER,
    .name = "jemalloc",
    .summary = "the real jemalloc: size classes, arenas and thread caches",
    .create = create,
    .destroy = rig_malloc_destroy,
    .free = rig_malloc_free,
    .check = check,
    .flush = flush,
};
