#include "malloc_library.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A library written to be preloaded expects its posix_memalign to reach its own malloc, not
 * glibc's. AddressSanitizer forbids loading a library that way. */
#ifdef __SANITIZE_ADDRESS__
#define OWN_SYMBOLS_FIRST 0
#else
#define OWN_SYMBOLS_FIRST RTLD_DEEPBIND
#endif

void *rig_malloc_function(const rig_allocator *allocator, const char *prefix, const char *name) {
    char symbol[128];
    snprintf(symbol, sizeof symbol, "%s%s", prefix, name);
    void *function = dlsym(allocator->library, symbol);
    struct link_map *named = NULL;
    void *definer = NULL;
    Dl_info unused;
    bool own = function && dlinfo(allocator->library, RTLD_DI_LINKMAP, &named) == 0 &&
               dladdr1(function, &unused, &definer, RTLD_DL_LINKMAP) && definer == named;
    return own ? function : NULL;
}

static rig_status open_library(const rig_malloc_source *source, rig_allocator *allocator,
                               rig_message *why) {
    for (const char *const *file = source->files; *file; file++) {
        allocator->library = dlopen(*file, RTLD_NOW | (source->package ? 0 : OWN_SYMBOLS_FIRST));
        if (allocator->library)
            return RIG_OK;
        const char *cause = dlerror();
        if (strstr(cause, "static TLS")) {
            snprintf(why->text, sizeof why->text,
                     "%s: set GLIBC_TUNABLES=glibc.rtld.optional_static_tls=65536", cause);
            return RIG_UNAVAILABLE;
        }
        if (file == source->files && source->package)
            snprintf(why->text, sizeof why->text, "%s (on Debian, install %s)", cause,
                     source->package);
        else if (file == source->files)
            snprintf(why->text, sizeof why->text, "%s", cause);
    }
    return source->package ? RIG_UNAVAILABLE : RIG_INVALID;
}

static rig_status load(const rig_malloc_source *source, rig_allocator *allocator,
                       rig_message *why) {
    rig_status status = open_library(source, allocator, why);
    if (status != RIG_OK)
        return status;
    const char *prefix = source->prefix;
    allocator->malloc = rig_malloc_function(allocator, prefix, "malloc");
    allocator->free = rig_malloc_function(allocator, prefix, "free");
    allocator->posix_memalign = rig_malloc_function(allocator, prefix, "posix_memalign");
    allocator->usable_size = source->size_function
                                 ? rig_malloc_function(allocator, "", source->size_function)
                                 : rig_malloc_function(allocator, prefix, "malloc_usable_size");
    if (allocator->malloc && allocator->free)
        return RIG_OK;
    snprintf(why->text, sizeof why->text, "%s does not itself define %s%s", source->files[0],
             prefix, allocator->malloc ? "free" : "malloc");
    return source->package ? RIG_UNAVAILABLE : RIG_INVALID;
}

rig_status rig_malloc_check(const rig_malloc_source *source, rig_message *why) {
    return load(source, &(rig_allocator){0}, why);
}

rig_status rig_malloc_create(const rig_malloc_source *source, const rig_allocator_setup *setup,
                             rig_allocator **allocator, rig_message *why) {
    rig_allocator loaded = {0};
    rig_status status = load(source, &loaded, why);
    if (status != RIG_OK)
        return status;
    /* Whatever it sets up on first use is not the trace's doing. */
    loaded.free(loaded.malloc(1));
    if (!setup->measured)
        loaded.usable_size = NULL;
    *allocator = malloc(sizeof loaded);
    if (!*allocator)
        return RIG_NO_HOST_MEMORY;
    **allocator = loaded;
    return RIG_OK;
}

void rig_malloc_destroy(rig_allocator *allocator) {
    free(allocator);
}

/* Where posix_memalign is missing, or gets it wrong as mimalloc 2.0.9 can, the block lies inside a
 * larger one. */
static rig_status allocate_aligned(rig_allocator *allocator, uint64_t bytes, uint64_t alignment,
                                   rig_block *block) {
    void *start = NULL;
    if (allocator->posix_memalign && allocator->posix_memalign(&start, alignment, bytes) != 0)
        return RIG_OUT_OF_MEMORY;
    if (!start || (uintptr_t)start % alignment) {
        allocator->free(start);
        start = allocator->malloc(bytes + alignment);
    }
    if (!start)
        return RIG_OUT_OF_MEMORY;
    *block = (rig_block){rig_round_up((uintptr_t)start, alignment), bytes, start};
    if (allocator->usable_size)
        block->bytes = (uintptr_t)start + allocator->usable_size(start) - block->address;
    return RIG_OK;
}

rig_status rig_malloc_allocate(rig_allocator *allocator, uint64_t bytes, const rig_origin *origin,
                               rig_block *block) {
    if (origin->alignment_bytes > sizeof(void *))
        return allocate_aligned(allocator, bytes, origin->alignment_bytes, block);
    void *start = allocator->malloc(bytes);
    *block = (rig_block){(uintptr_t)start, bytes, start};
    if (!start)
        return bytes ? RIG_OUT_OF_MEMORY : RIG_OK;
    if (allocator->usable_size)
        block->bytes = allocator->usable_size(start);
    return RIG_OK;
}

void rig_malloc_free(rig_allocator *allocator, const rig_block *block, const rig_origin *origin) {
    (void)origin;
    allocator->free(block->handle);
}
