#include "replay/plugin.h"

#include "base/isolate.h"

#include <dlfcn.h>

static rig_plugin_preparation *preparation;

void rig_plugin_before_loading(rig_plugin_preparation *prepare) {
    preparation = prepare;
}

bool rig_plugin_prepare(GError **error) {
    return !preparation || preparation(error);
}

bool rig_is_plugin_path(const char *name) {
    return strchr(name, '/') || g_str_has_suffix(name, ".so");
}

static const char *missing_field(const rig_allocator_table *table) {
    const struct {
        const char *name;
        bool present;
    } fields[] = {
        {"name", table->name},         {"create", table->create}, {"destroy", table->destroy},
        {"allocate", table->allocate}, {"free", table->free},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(fields); i++) {
        if (!fields[i].present)
            return fields[i].name;
    }
    return NULL;
}

static bool copy_table(const rig_allocator_table *given, rig_allocator_table *table,
                       GError **error) {
    if (!given)
        return rig_bad_input(error, "it gave no table");
    if (given->version != RIG_ALLOCATOR_VERSION)
        return rig_bad_input(error,
                             "its table has version %u, and this program takes version %d: "
                             "rebuild it against this program's allocrig/allocator.h",
                             given->version, RIG_ALLOCATOR_VERSION);
    if (given->size < offsetof(rig_allocator_table, check) || given->size % sizeof(void *))
        return rig_bad_input(error,
                             "its table has a size of %u bytes: open it with RIG_ALLOCATOR_HEADER",
                             given->size);
    *table = (rig_allocator_table){0};
    memcpy(table, given, MIN(given->size, sizeof *table));
    if (missing_field(table))
        return rig_bad_input(error, "its table has no `%s`", missing_field(table));
    if (table->kind > RIG_KIND_UNVERIFIED_MODEL)
        return rig_bad_input(error, "its `kind` is not a rig_allocator_kind");
    table->summary = table->summary ? table->summary : "";
    table->alignment_bytes = MAX(table->alignment_bytes, 1);
    return !(table->alignment_bytes & (table->alignment_bytes - 1)) ||
           rig_bad_input(error, "its `alignment_bytes` is not a power of two");
}

static bool load(const char *path, rig_allocator_table *table, GError **error) {
    RIG_WATCH_IF(true);
    rig_watchdog_name(path);
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return rig_bad_input(error, "it does not load: %s", dlerror());
    const rig_allocator_table *(*entry)(void) = dlsym(library, "rig_plugin_allocator");
    if (entry)
        return copy_table(entry(), table, error);
    return rig_bad_input(error,
                         "it lacks the symbol rig_plugin_allocator, which RIG_EXPORT_ALLOCATOR "
                         "defines. For a library with malloc's interface, use -a malloc,lib:PATH");
}

static bool load_and_forget(void *path, void *unused, GError **error) {
    (void)unused;
    return load(path, &(rig_allocator_table){0}, error);
}

/* Loading runs the library's constructors, and reads whatever it gives as its table. */
static bool load_warily(char *path, rig_allocator_table *table, GError **error) {
    rig_ending ending;
    if (!rig_isolate(&(rig_isolation){load_and_forget, path}, &ending, error))
        return false;
    return ending.kind == RIG_FINISHED ? load(path, table, error)
                                       : rig_bad_input(error, "while loading, it %s", ending.text);
}

bool rig_plugin_load(const char *name, rig_allocator_table *table, GError **error) {
    if (!rig_plugin_prepare(error))
        return false;
    /* Given a bare file name, dlopen would search the system's folders instead. */
    g_autofree char *path = g_strconcat(strchr(name, '/') ? "" : "./", name, NULL);
    return load_warily(path, table, error) || rig_failed_at(error, "plugin %s: ", name);
}
