#include "replay/spec.h"

#include "base/isolate.h"
#include "base/text.h"
#include "builtin.h"
#include "replay/plugin.h"
#include "replay/release.h"
#include "replay/shim.h"

static GPtrArray *known_names(void) {
    GPtrArray *names = g_ptr_array_new();
    for (const rig_allocator_table *const *table = rig_builtin_allocators; *table; table++)
        g_ptr_array_add(names, (char *)(*table)->name);
    for (const rig_allocator_table *table = rig_shims; table->name; table++)
        g_ptr_array_add(names, (char *)table->name);
    return names;
}

static const rig_allocator_table *find_builtin(const char *name, GError **error) {
    for (const rig_allocator_table *const *table = rig_builtin_allocators; *table; table++) {
        if (g_ascii_strcasecmp((*table)->name, name) == 0)
            return *table;
    }
    g_autoptr(GPtrArray) names = known_names();
    g_ptr_array_add(names, "all");
    rig_unknown_name("allocator", name, names, error);
    return NULL;
}

static bool check_here(void *context, void *unused, GError **error) {
    (void)unused;
    const rig_allocator_spec *spec = context;
    RIG_WATCH_IF(spec->foreign);
    rig_message why = {0};
    g_autofree char *subject = g_strconcat("allocator ", spec->table.name, NULL);
    return rig_check_status(spec->table.check(spec->settings.values, &why), subject, &why, error);
}

/* A foreign check may load a library or start a driver, which must not stay in this process. */
static bool check(rig_allocator_spec *spec, GError **error) {
    if (!spec->table.check)
        return true;
    if (!spec->foreign)
        return check_here(spec, NULL, error);
    rig_isolation isolation = {check_here, spec};
    rig_ending ending;
    return rig_isolate(&isolation, &ending, error) &&
           (ending.kind == RIG_FINISHED ||
            rig_bad_environment(error, "allocator %s: while loading, it %s", spec->text,
                                ending.text));
}

/* `plugin_name` is NULL for a built-in allocator. */
static rig_allocator_spec *name_spec(const rig_allocator_table *table, const char *plugin_name,
                                     const char *settings) {
    rig_allocator_spec *spec = g_new0(rig_allocator_spec, 1);
    const char *name = plugin_name ? plugin_name : table->name;
    spec->table = *table;
    spec->text = g_strconcat(table->name, *settings ? "," : "", settings, NULL);
    spec->argument = g_strconcat(name, *settings ? "," : "", settings, NULL);
    spec->foreign = plugin_name || table->kind == RIG_KIND_NATIVE;
    return spec;
}

static rig_allocator_spec *configure_shim(const rig_allocator_table *table, const char *settings,
                                          const rig_target_spec *target, GError **error) {
    g_autoptr(rig_allocator_spec) spec = name_spec(table, NULL, settings);
    bool ready = (!target || rig_allocator_suits(table, target, error)) &&
                 rig_shim_configure(spec, settings, target, error) && rig_plugin_prepare(error);
    return ready && check(spec, error) ? g_steal_pointer(&spec) : NULL;
}

static rig_allocator_spec *configure(const rig_allocator_table *table, const char *plugin_name,
                                     const char *settings, bool skip_unknown, GError **error) {
    g_autoptr(rig_allocator_spec) spec = name_spec(table, plugin_name, settings);
    const char *name = plugin_name ? plugin_name : table->name;
    if (!rig_settings_parse(&spec->settings, table->options, settings, skip_unknown, error)) {
        g_prefix_error(error, "allocator %s: ", name);
        return NULL;
    }
    return check(spec, error) ? g_steal_pointer(&spec) : NULL;
}

bool rig_allocator_suits(const rig_allocator_table *table, const rig_target_spec *target,
                         GError **error) {
    const char *only = table->only_target;
    if (only && strcmp(only, target->driver->name) != 0)
        return rig_bad_input(error, "allocator %s runs only on the %s target: add -t %s",
                             table->name, only, only);
    if (rig_is_shim(table))
        return target->driver == &rig_sim_driver || g_str_equal(target->driver->name, "cuda") ||
               rig_bad_input(error, "allocator %s runs only on the sim and cuda targets",
                             table->name);
    if (table->kind == RIG_KIND_NATIVE && target->driver->simulated)
        return rig_bad_input(
            error, "allocator %s has real memory of its own: add -t cpu or -t cuda", table->name);
    return !(table->flags & RIG_NEEDS_HOST_MEMORY) || target->driver->host_memory ||
           rig_bad_input(error, "allocator %s needs real memory: add -t cpu", table->name);
}

/* `target` may be NULL. */
static rig_allocator_spec *parse(const char *text, const rig_target_spec *target, GError **error) {
    const char *settings = NULL;
    g_autofree char *name = rig_spec_name(text, &settings);
    if (rig_shim_find(name))
        return configure_shim(rig_shim_find(name), settings, target, error);
    rig_allocator_table loaded;
    bool plugin = rig_is_plugin_path(name);
    const rig_allocator_table *table = plugin ? &loaded : find_builtin(name, error);
    if (!table || (plugin && !rig_plugin_load(name, &loaded, error)) ||
        (target && !rig_allocator_suits(table, target, error)))
        return NULL;
    g_autoptr(rig_allocator_spec) spec =
        configure(table, plugin ? name : NULL, settings, false, error);
    return spec && rig_suits_chosen_release(spec, error) ? g_steal_pointer(&spec) : NULL;
}

rig_allocator_spec *rig_allocator_spec_parse(const char *text, GError **error) {
    return parse(text, NULL, error);
}

void rig_allocator_spec_free(rig_allocator_spec *spec) {
    rig_settings_clear(&spec->settings);
    g_free(spec->text);
    g_free(spec->argument);
    g_free(spec);
}

static void add_all(GPtrArray *specs, const rig_target_spec *target) {
    g_autoptr(GPtrArray) names = known_names();
    for (unsigned i = 0; i < names->len; i++) {
        /* What is installed must not change a simulated result. */
        if (rig_shim_find(names->pdata[i]) && target->driver->simulated)
            continue;
        g_autoptr(rig_allocator_spec) spec = parse(names->pdata[i], target, NULL);
        if (spec && !(spec->table.flags & RIG_NO_MEMORY))
            g_ptr_array_add(specs, g_steal_pointer(&spec));
    }
}

/* Two builds of one plugin go by their paths. */
static void tell_namesakes_apart(GPtrArray *specs) {
    for (unsigned i = 0; i < specs->len; i++) {
        rig_allocator_spec *spec = specs->pdata[i];
        for (unsigned j = 0; j < specs->len; j++) {
            const rig_allocator_spec *other = specs->pdata[j];
            if (strcmp(spec->table.name, other->table.name) != 0 ||
                spec->table.create == other->table.create)
                continue;
            g_free(spec->text);
            spec->text = g_strdup(spec->argument);
        }
    }
}

/* Rows are told apart by their names, so an allocator that is named twice runs once. */
static void drop_repeats(GPtrArray *specs) {
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    for (unsigned i = 0; i < specs->len;) {
        char *text = ((rig_allocator_spec *)specs->pdata[i])->text;
        if (g_hash_table_contains(seen, text)) {
            g_ptr_array_remove_index(specs, i);
        } else {
            g_hash_table_add(seen, text);
            i++;
        }
    }
}

GPtrArray *rig_allocator_specs_parse(const char *const *texts, const rig_target_spec *target,
                                     GError **error) {
    g_autoptr(GPtrArray) specs =
        g_ptr_array_new_with_free_func((GDestroyNotify)rig_allocator_spec_free);
    for (; *texts; texts++) {
        if (g_ascii_strcasecmp(*texts, "all") == 0) {
            add_all(specs, target);
            continue;
        }
        rig_allocator_spec *spec = parse(*texts, target, error);
        if (!spec)
            return NULL;
        g_ptr_array_add(specs, spec);
    }
    tell_namesakes_apart(specs);
    drop_repeats(specs);
    return g_steal_pointer(&specs);
}

rig_allocator_spec *rig_recorded_allocator(const rig_trace *trace) {
    if (!trace->recording.allocator)
        return NULL;
    const char *settings = NULL;
    g_autofree char *name = rig_spec_name(trace->recording.allocator, &settings);
    const rig_allocator_table *table = find_builtin(name, NULL);
    /* A trace is data: it may name a model, but never anything that loads a library. */
    if (!table || table->kind == RIG_KIND_NATIVE)
        return NULL;
    return configure(table, NULL, settings, true, NULL);
}

bool rig_allocator_specs_agree(const rig_allocator_spec *a, const rig_allocator_spec *b) {
    if (a->table.create != b->table.create || a->table.options != b->table.options)
        return false;
    /* Such a model's first option names a release, which is no setting of PyTorch's. */
    size_t first = rig_follows_releases(&a->table) ? 1 : 0;
    return rig_settings_agree(
        &(rig_settings){a->settings.options + first, a->settings.values + first},
        &(rig_settings){b->settings.options + first, b->settings.values + first});
}

const char *rig_allocator_kind_name(rig_allocator_kind kind) {
    static const char *const names[] = {
        [RIG_KIND_OWN] = "own",
        [RIG_KIND_NATIVE] = "native",
        [RIG_KIND_VERIFIED_MODEL] = "verified-model",
        [RIG_KIND_UNVERIFIED_MODEL] = "unverified-model",
    };
    return names[kind];
}
