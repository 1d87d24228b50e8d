/* Real allocators from Python packages: torch-native and rmm-native. A shim is the plugin over one,
 * which allocators/shims/build.py compiles on first use. Nothing of it loads until a replay starts.
 */
#ifndef ALLOCRIG_REPLAY_SHIM_H
#define ALLOCRIG_REPLAY_SHIM_H

#include "replay/spec.h"

/* Ends with a table whose name is NULL. */
extern const rig_allocator_table rig_shims[];

/* Returns NULL if no shim has the name. */
const rig_allocator_table *rig_shim_find(const char *name);

/* Also true of a table that wraps a shim's calls. */
bool rig_is_shim(const rig_allocator_table *table);

/* Fails, saying why, if the Python at hand lacks the package. It builds nothing. */
bool rig_shim_check(const rig_allocator_table *shim, GError **error);

/* Reads the settings of a spec whose table is a shim's, builds the shim if need be, and fits the
 * table to the target, which may be NULL for a simulated one. */
bool rig_shim_configure(rig_allocator_spec *spec, const char *settings,
                        const rig_target_spec *target, GError **error);

/* Returns the version of the PyTorch behind torch-native, or NULL for any other allocator. */
const char *rig_shim_torch_version(const rig_allocator_spec *spec);

#endif
