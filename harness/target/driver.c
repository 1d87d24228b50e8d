#include "target/driver.h"

#include "base/isolate.h"
#include "base/text.h"

/* One row for each target. ROW(x) names the table rig_x_driver. */
#define DRIVERS(ROW) ROW(sim) ROW(cpu) ROW(cuda) ROW(metal)

#define DECLARE(name) extern const rig_driver rig_##name##_driver;
#define ADDRESS(name) &rig_##name##_driver,

DRIVERS(DECLARE) /* NOLINT(readability-redundant-declaration) */

const rig_driver *const rig_drivers[] = {DRIVERS(ADDRESS) NULL};

static bool look_for_device(void *context, void *unused, GError **error) {
    (void)unused;
    const rig_driver *driver = context;
    rig_message why;
    return driver->present(&why) ||
           rig_bad_environment(error, "target %s: %s", driver->name, why.text);
}

bool rig_driver_check(const rig_driver *driver, GError **error) {
    if (!driver->present)
        return true;
    rig_ending ending;
    return rig_isolate(&(rig_isolation){look_for_device, (void *)driver}, &ending, error) &&
           (ending.kind == RIG_FINISHED ||
            rig_bad_environment(error, "target %s: its driver %s", driver->name, ending.text));
}

static const rig_driver *find_driver(const char *name, GError **error) {
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (const rig_driver *const *driver = rig_drivers; *driver; driver++) {
        if (g_ascii_strcasecmp((*driver)->name, name) == 0)
            return *driver;
        g_ptr_array_add(names, (char *)(*driver)->name);
    }
    rig_unknown_name("target", name, names, error);
    return NULL;
}

rig_target_spec *rig_target_spec_parse(const char *text, GError **error) {
    g_autoptr(rig_target_spec) spec = g_new0(rig_target_spec, 1);
    spec->text = g_strdup(text ? text : rig_drivers[0]->name);
    const char *settings = NULL;
    g_autofree char *name = rig_spec_name(spec->text, &settings);
    spec->driver = find_driver(name, error);
    if (!spec->driver)
        return NULL;
    if (!rig_settings_parse(&spec->settings, spec->driver->options, settings, false, error)) {
        g_prefix_error(error, "target %s: ", name);
        return NULL;
    }
    return g_steal_pointer(&spec);
}

void rig_target_spec_free(rig_target_spec *spec) {
    rig_settings_clear(&spec->settings);
    g_free(spec->text);
    g_free(spec);
}
