/* Allocators in shared libraries. */
#ifndef ALLOCRIG_REPLAY_PLUGIN_H
#define ALLOCRIG_REPLAY_PLUGIN_H

#include "base/error.h"

#include <allocrig/allocator.h>

/* The plugins that may be installed with the program, and go by name. Each table has only its
 * description filled in. Ends with one whose name is NULL. */
extern const rig_allocator_table rig_bundled_plugins[];

bool rig_is_plugin_path(const char *name);
/* Says whether `name` is a path, or the name of a bundled plugin. */
bool rig_names_plugin(const char *name);

/* Sets what is called before each plugin is loaded, and may refuse it. May be NULL. */
typedef bool rig_plugin_preparation(GError **error);
void rig_plugin_before_loading(rig_plugin_preparation *prepare);

/* Loads the library for good, and checks its table. Hooks newer than the plugin are NULL. */
bool rig_plugin_load(const char *name, rig_allocator_table *table, GError **error);

#endif
