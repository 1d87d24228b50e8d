/* What all allocators with malloc's interface share: loading one, and calling it. */
#ifndef ALLOCRIG_NATIVE_MALLOC_LIBRARY_H
#define ALLOCRIG_NATIVE_MALLOC_LIBRARY_H

#include <allocrig/allocator.h>

typedef struct {
    const char *files[4];      /* To try in order. Ends with NULL. */
    const char *prefix;        /* Of its functions' names, such as "je_". */
    const char *size_function; /* Gives a block's usable size. NULL for PREFIXmalloc_usable_size. */
    const char *package;       /* The Debian package to suggest. NULL for a user's library. */
} rig_malloc_source;

struct rig_allocator {
    void *library;
    void *(*malloc)(size_t bytes);
    void (*free)(void *address);
    /* These two may be NULL. Without the second, blocks are taken to have the size asked for. */
    int (*posix_memalign)(void **address, size_t alignment, size_t bytes);
    size_t (*usable_size)(void *address);
    void *own; /* For the file that wraps one library. */
};

rig_status rig_malloc_check(const rig_malloc_source *source, rig_message *why);
rig_status rig_malloc_create(const rig_malloc_source *source, const rig_allocator_setup *setup,
                             rig_allocator **allocator, rig_message *why);
/* The library stays loaded: its threads and destructors may still run. */
void rig_malloc_destroy(rig_allocator *allocator);
rig_status rig_malloc_allocate(rig_allocator *allocator, uint64_t bytes, const rig_origin *origin,
                               rig_block *block);
void rig_malloc_free(rig_allocator *allocator, const rig_block *block, const rig_origin *origin);

/* Returns the function only if the library itself defines it. dlsym alone would go on to the
 * library's dependencies, and find glibc's. */
void *rig_malloc_function(const rig_allocator *allocator, const char *prefix, const char *name);

/* Most libraries align their smallest blocks to 8 bytes only. */
#define RIG_MALLOC_HEADER                                                                          \
    RIG_ALLOCATOR_HEADER,                                                                          \
        .kind = RIG_KIND_NATIVE, .alignment_bytes = 8, .only_target = "cpu",                       \
        .flags = RIG_THREAD_SAFE | RIG_NEEDS_HOST_MEMORY | RIG_HONOURS_ALIGNMENT,                  \
        .allocate = rig_malloc_allocate

#endif
