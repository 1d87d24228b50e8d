/* The malloc family, passed on to whichever allocator the program would have used, and logged.
 *
 * A free is logged before the allocator sees it, and an allocation after the allocator has
 * answered. So however threads interleave, an address is never in the log twice without a free
 * between. */
#include "log.h"

#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))
/* Any other kind of thread-local storage may allocate on first use. */
#define THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

#define FUNCTIONS(ROW)                                                                             \
    ROW(malloc)                                                                                    \
    ROW(calloc)                                                                                    \
    ROW(realloc)                                                                                   \
    ROW(posix_memalign)                                                                            \
    ROW(aligned_alloc)                                                                             \
    ROW(memalign)                                                                                  \
    ROW(valloc)                                                                                    \
    ROW(pvalloc)                                                                                   \
    ROW(free)

#define POINTER(name) __typeof__(name) *(name);
#define LOOK_UP(name) next.name = (__typeof__(name) *)dlsym(RTLD_NEXT, #name);

static struct { FUNCTIONS(POINTER) } next;

/* Calls in progress on this thread. An allocator may build calloc on malloc, and only the outer
 * call is the program's. */
static THREAD_LOCAL unsigned depth;
static THREAD_LOCAL uint16_t thread;
static _Atomic uint16_t threads;

/* False during the look-up, which copes with a refusal. That comes before any second thread, since
 * creating a thread allocates. */
static inline bool enter(void) {
    if (__builtin_expect(!next.free, false)) {
        if (depth)
            return false;
        depth++;
        FUNCTIONS(LOOK_UP)
        depth--;
    }
    depth++;
    return true;
}

/* Returns where the entry went, if anywhere. */
static inline rig_log_entry *note(rig_log_kind kind, const void *block, size_t bytes,
                                  size_t alignment) {
    rig_log_entry *place = depth == 1 && bytes <= RIG_LOG_MAX_BYTES ? rig_log_claim() : NULL;
    if (!place)
        return NULL;
    while (!thread)
        thread = ++threads;
    unsigned alignment_log2 = alignment > 1 ? 64U - (unsigned)__builtin_clzll(alignment - 1) : 0;
    rig_log_entry entry = {bytes & RIG_LOG_MAX_BYTES, thread,
                           (uintptr_t)block & RIG_LOG_ADDRESS_MASK, alignment_log2 & 63, kind & 3};
    /* The word with the kind goes last, so a kill leaves a hole rather than half an entry. */
    uint64_t words[2];
    memcpy(words, &entry, sizeof words);
    ((volatile uint64_t *)place)[0] = words[0];
    ((volatile uint64_t *)place)[1] = words[1];
    return place;
}

/* Ends a call that asked for memory. With no block, only a lack of memory is worth an entry. */
static inline void *leave(void *block, size_t bytes, size_t alignment) {
    if (block || (bytes && errno == ENOMEM))
        note(block ? RIG_LOG_ALLOC : RIG_LOG_FAILED, block, bytes, alignment);
    depth--;
    return block;
}

static size_t product(size_t count, size_t each) {
    size_t bytes = 0;
    return __builtin_mul_overflow(count, each, &bytes) ? SIZE_MAX : bytes;
}

/* A program that never allocates still leaves a log, which tells it from one that did not load the
 * library. */
__attribute__((constructor)) static void start(void) {
    depth++;
    rig_log_start();
    depth--;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved. */

EXPORTED void *malloc(size_t bytes) {
    return enter() ? leave(next.malloc(bytes), bytes, 0) : NULL;
}

EXPORTED void *calloc(size_t count, size_t each) {
    return enter() ? leave(next.calloc(count, each), product(count, each), 0) : NULL;
}

EXPORTED void *aligned_alloc(size_t alignment, size_t bytes) {
    return enter() ? leave(next.aligned_alloc(alignment, bytes), bytes, alignment) : NULL;
}

EXPORTED void *memalign(size_t alignment, size_t bytes) {
    return enter() ? leave(next.memalign(alignment, bytes), bytes, alignment) : NULL;
}

EXPORTED void *valloc(size_t bytes) {
    return enter() ? leave(next.valloc(bytes), bytes, (size_t)getpagesize()) : NULL;
}

EXPORTED void *pvalloc(size_t bytes) {
    size_t page = (size_t)getpagesize();
    size_t whole_pages = product(bytes / page + (bytes % page != 0), page);
    return enter() ? leave(next.pvalloc(bytes), whole_pages, page) : NULL;
}

EXPORTED int posix_memalign(void **block, size_t alignment, size_t bytes) {
    if (!enter())
        return ENOMEM;
    int failure = next.posix_memalign(block, alignment, bytes);
    if (failure == ENOMEM)
        note(RIG_LOG_FAILED, NULL, bytes, alignment);
    else if (!failure && *block)
        note(RIG_LOG_ALLOC, *block, bytes, alignment);
    depth--;
    return failure;
}

/* Logged as a free and an allocation. The free is taken back if the old block turns out to stay. */
EXPORTED void *realloc(void *old_block, size_t bytes) {
    if (!enter())
        return NULL;
    rig_log_entry *freed = old_block ? note(RIG_LOG_FREE, old_block, 0, 0) : NULL;
    void *block = next.realloc(old_block, bytes);
    if (freed && !block && bytes)
        freed->kind = RIG_LOG_HOLE;
    return leave(block, bytes, 0);
}

EXPORTED void *reallocarray(void *old_block, size_t count, size_t each) {
    return realloc(old_block, product(count, each));
}

EXPORTED void free(void *block) {
    if (!block || !enter())
        return;
    note(RIG_LOG_FREE, block, 0, 0);
    next.free(block);
    depth--;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
