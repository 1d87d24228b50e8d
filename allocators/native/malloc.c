/* malloc: any shared library that defines malloc and free, as it would be preloaded.
 *
 * Its algorithm and its worst case are the library's own. It is taken to be thread-safe, and its
 * posix_memalign and malloc_usable_size are used if it has them. */
#include "malloc_library.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { LIB, PREFIX };

static const rig_option options[] = {
    [LIB] = {"lib", RIG_OPTION_TEXT, NULL, "the library's path, or a name that the loader knows"},
    [PREFIX] = {"prefix", RIG_OPTION_TEXT, "", "of its functions' names, as in je_malloc"},
    {0},
};

/* A file in the working folder comes before the system's library of that name. */
static rig_malloc_source source_of(const rig_value *values, char path[PATH_MAX]) {
    const char *name = values[LIB].text;
    snprintf(path, PATH_MAX, "%s%s", !strchr(name, '/') && access(name, F_OK) == 0 ? "./" : "",
             name);
    return (rig_malloc_source){{path}, values[PREFIX].text};
}

static rig_status check(const rig_value *values, rig_message *why) {
    if (!values[LIB].given || !values[LIB].text[0]) {
        snprintf(why->text, sizeof why->text, "it needs a library, as in malloc,lib:./libmine.so");
        return RIG_INVALID;
    }
    char path[PATH_MAX];
    rig_malloc_source source = source_of(values, path);
    return rig_malloc_check(&source, why);
}

static rig_status create(const rig_allocator_setup *setup, rig_allocator **allocator,
                         rig_message *why) {
    char path[PATH_MAX];
    rig_malloc_source source = source_of(setup->values, path);
    return rig_malloc_create(&source, setup, allocator, why);
}

const rig_allocator_table rig_malloc_allocator = {
    RIG_MALLOC_HEADER,
    .name = "malloc",
    .summary = "any shared library with malloc's interface",
    .options = options,
    .create = create,
    .destroy = rig_malloc_destroy,
    .free = rig_malloc_free,
    .check = check,
};
