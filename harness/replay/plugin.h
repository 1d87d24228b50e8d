/* Allocators in shared libraries. */
#ifndef ALLOCRIG_REPLAY_PLUGIN_H
#define ALLOCRIG_REPLAY_PLUGIN_H

#include "base/error.h"

#include <allocrig/allocator.h>

bool rig_is_plugin_path(const char *name);

/* Sets what is called before each plugin is loaded, and may refuse it. May be NULL. */
typedef bool rig_plugin_preparation(GError **error);
void rig_plugin_before_loading(rig_plugin_preparation *prepare);
/* Calls that, for foreign code that is loaded in another way. */
bool rig_plugin_prepare(GError **error);

/* Loads the library for good, and checks its table. Hooks newer than the plugin are NULL. */
bool rig_plugin_load(const char *name, rig_allocator_table *table, GError **error);

#endif
