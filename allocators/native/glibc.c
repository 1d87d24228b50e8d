/* glibc: the C library's own malloc.
 *
 * Algorithm. Chunks with boundary tags are merged on free and kept in bins for best fit, behind a
 * small cache for each thread. Threads get arenas of their own. Requests above a threshold are
 * mapped singly, and freeing one raises the threshold to its size, up to 32 MiB.
 *
 * Source. Lea, "A Memory Allocator", by way of Gloger's ptmalloc2. See mallopt(3).
 *
 * Worst case. A heap shrinks only from its top, so one live chunk there keeps all below it.
 *
 * The harness has used this same malloc, to read the trace. So that the replay finds it as a new
 * program would, its holes are filled first and its threshold starts again from the default. */
#include "malloc_library.h"

#include <gnu/lib-names.h>
#include <malloc.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FIRST_THRESHOLD_BYTES (128 * RIG_KIB)
#define LAST_THRESHOLD_BYTES (32 * RIG_MIB)

typedef struct filler {
    struct filler *next;
} filler;

static const rig_malloc_source source = {{LIBC_SO}, "", NULL, "libc6"};

/* Setting the threshold stops glibc from raising it, so that rule is applied here. */
static _Atomic uint64_t threshold_bytes;

static void set_threshold(const rig_allocator *glibc, uint64_t bytes, uint64_t trim_bytes) {
    int (*set)(int, int) = rig_malloc_function(glibc, "", "mallopt");
    set(M_MMAP_THRESHOLD, (int)bytes);
    set(M_TRIM_THRESHOLD, (int)trim_bytes);
    threshold_bytes = bytes;
}

/* Any of these fixes the threshold for the whole life of a process. */
static bool user_fixed_threshold(void) {
    static const char *const names[][2] = {
        {"MALLOC_MMAP_THRESHOLD_", "malloc.mmap_threshold"},
        {"MALLOC_TRIM_THRESHOLD_", "malloc.trim_threshold"},
        {"MALLOC_TOP_PAD_", "malloc.top_pad"},
        {"MALLOC_MMAP_MAX_", "malloc.mmap_max"},
    };
    const char *tunables = getenv("GLIBC_TUNABLES");
    bool fixed = false;
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        fixed |= getenv(names[i][0]) || (tunables && strstr(tunables, names[i][1]));
    return fixed;
}

static void flush(rig_allocator *glibc) {
    int (*trim)(size_t) = rig_malloc_function(glibc, "", "malloc_trim");
    trim(0);
}

/* Allocates until the heap has to grow, from large sizes down, and then gives that growth back. */
static filler *fill_holes(rig_allocator *glibc) {
    flush(glibc);
    uintptr_t top = (uintptr_t)sbrk(0);
    filler *filled = NULL;
    for (size_t bytes = 64 * RIG_KIB; bytes >= sizeof *filled; bytes /= 2) {
        filler *next = NULL;
        while ((next = glibc->malloc(bytes)) && (uintptr_t)next + bytes < top) {
            next->next = filled;
            filled = next;
        }
        glibc->free(next);
    }
    flush(glibc);
    return filled;
}

static rig_status create(const rig_allocator_setup *setup, rig_allocator **glibc,
                         rig_message *why) {
    rig_status status = rig_malloc_create(&source, setup, glibc, why);
    if (status != RIG_OK)
        return status;
    threshold_bytes = RIG_UNLIMITED;
    if (!user_fixed_threshold())
        set_threshold(*glibc, FIRST_THRESHOLD_BYTES, FIRST_THRESHOLD_BYTES);
    (*glibc)->own = fill_holes(*glibc);
    return RIG_OK;
}

static void destroy(rig_allocator *glibc) {
    for (filler *filled = glibc->own, *next; filled; filled = next) {
        next = filled->next;
        glibc->free(filled);
    }
    rig_malloc_destroy(glibc);
}

/* The word before a block holds its chunk's size, and flags in the low bits. */
static void raise_threshold_if_mapped(const rig_allocator *glibc, const size_t *block) {
    enum { IS_MAPPED = 2, FLAGS = 7 };
    uint64_t chunk_bytes = block[-1] & ~(size_t)FLAGS;
    if (block[-1] & IS_MAPPED && chunk_bytes > threshold_bytes &&
        chunk_bytes < LAST_THRESHOLD_BYTES)
        set_threshold(glibc, chunk_bytes, 2 * chunk_bytes);
}

static void free_block(rig_allocator *glibc, const rig_block *block, const rig_origin *origin) {
    (void)origin;
    if (block->bytes >= FIRST_THRESHOLD_BYTES / 2)
        raise_threshold_if_mapped(glibc, block->handle);
    glibc->free(block->handle);
}

const rig_allocator_table rig_glibc_allocator = {
    RIG_MALLOC_HEADER,
    .name = "glibc",
    .summary = "the real malloc of the C library: boundary tags, bins and arenas",
    .create = create,
    .destroy = destroy,
    .free = free_block,
    .flush = flush,
};
