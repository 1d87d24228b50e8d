#include "replay/spec.h"

#include "base/text.h"
#include "builtin.h"

static const rig_allocator_table *find_builtin(const char *name, GError **error) {
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (const rig_allocator_table *const *table = rig_builtin_allocators; *table; table++) {
        if (g_ascii_strcasecmp((*table)->name, name) == 0)
            return *table;
        g_ptr_array_add(names, (char *)(*table)->name);
    }
    rig_unknown_name("allocator", name, names, error);
    return NULL;
}

static rig_allocator_spec *configure(const rig_allocator_table *table, const char *settings,
                                     bool skip_unknown, GError **error) {
    g_autoptr(rig_allocator_spec) spec = g_new0(rig_allocator_spec, 1);
    spec->table = *table;
    spec->text = g_strconcat(table->name, *settings ? "," : "", settings, NULL);
    if (!rig_settings_parse(&spec->settings, table->options, settings, skip_unknown, error)) {
        g_prefix_error(error, "allocator %s: ", table->name);
        return NULL;
    }
    rig_message why = {0};
    g_autofree char *subject = g_strconcat("allocator ", table->name, NULL);
    if (table->check &&
        !rig_check_status(table->check(spec->settings.values, &why), subject, &why, error))
        return NULL;
    return g_steal_pointer(&spec);
}

rig_allocator_spec *rig_allocator_spec_parse(const char *text, GError **error) {
    const char *settings = NULL;
    g_autofree char *name = rig_spec_name(text, &settings);
    const rig_allocator_table *table = find_builtin(name, error);
    return table ? configure(table, settings, false, error) : NULL;
}

void rig_allocator_spec_free(rig_allocator_spec *spec) {
    rig_settings_clear(&spec->settings);
    g_free(spec->text);
    g_free(spec);
}

GPtrArray *rig_allocator_specs_parse(const char *const *texts, const rig_target_spec *target,
                                     GError **error) {
    g_autoptr(GPtrArray) specs =
        g_ptr_array_new_with_free_func((GDestroyNotify)rig_allocator_spec_free);
    for (; *texts; texts++) {
        rig_allocator_spec *spec = rig_allocator_spec_parse(*texts, error);
        if (!spec)
            return NULL;
        g_ptr_array_add(specs, spec);
        const char *only = spec->table.only_target;
        if (only && strcmp(only, target->driver->name) != 0) {
            rig_bad_input(error, "allocator %s runs only on the %s target: add -t %s",
                          spec->table.name, only, only);
            return NULL;
        }
    }
    return g_steal_pointer(&specs);
}

rig_allocator_spec *rig_recorded_allocator(const rig_trace *trace) {
    if (!trace->recording.allocator)
        return NULL;
    const char *settings = NULL;
    g_autofree char *name = rig_spec_name(trace->recording.allocator, &settings);
    const rig_allocator_table *table = find_builtin(name, NULL);
    /* A trace is data: it may name a model, but never anything that loads a library. */
    return table && table->kind != RIG_KIND_NATIVE ? configure(table, settings, true, NULL) : NULL;
}

bool rig_allocator_specs_agree(const rig_allocator_spec *a, const rig_allocator_spec *b) {
    return a->table.create == b->table.create && a->table.options == b->table.options &&
           rig_settings_agree(&a->settings, &b->settings);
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
