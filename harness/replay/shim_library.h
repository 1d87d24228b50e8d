/* The loaded copies of shims, and the calls of an allocator's table that lead into one. */
#ifndef ALLOCRIG_REPLAY_SHIM_LIBRARY_H
#define ALLOCRIG_REPLAY_SHIM_LIBRARY_H

#include <allocrig/allocator.h>

typedef struct {
    const char *path;
    /* NULL, or the settings of a library that keeps them for good. It then also keeps the device's
     * size, and whether it has a cap. */
    const char *lasting_settings;
} rig_shim_library;

/* As the table's entries of the same names. With `simulated`, CUDA is the virtual GPU's. */
rig_status rig_shim_library_check(const rig_shim_library *library, bool simulated,
                                  const rig_value *values, rig_message *why);
rig_status rig_shim_library_create(const rig_shim_library *library,
                                   const rig_allocator_setup *setup, rig_allocator **allocator,
                                   rig_message *why);

void rig_shim_destroy(rig_allocator *shim);
rig_status rig_shim_allocate(rig_allocator *shim, uint64_t bytes, const rig_origin *origin,
                             rig_block *block);
void rig_shim_free(rig_allocator *shim, const rig_block *block, const rig_origin *origin);
rig_status rig_shim_use_on_stream(rig_allocator *shim, const rig_block *block, rig_stream stream);
void rig_shim_flush(rig_allocator *shim);
void rig_shim_retire_pool(rig_allocator *shim, uint32_t pool);
void rig_shim_measure(rig_allocator *shim, rig_allocator_figures *figures);
void rig_shim_walk(rig_allocator *shim, rig_span_visitor *visit, void *context);
uint64_t rig_shim_reserved_bytes(rig_allocator *shim);
void rig_shim_explain(rig_allocator *shim, rig_message *why);

#endif
