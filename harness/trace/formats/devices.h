/* A builder for each device of a file whose entries name their devices. */
#ifndef ALLOCRIG_TRACE_FORMATS_DEVICES_H
#define ALLOCRIG_TRACE_FORMATS_DEVICES_H

#include "trace/builder.h"

typedef struct {
    int number;
    rig_builder *builder;
    rig_origin_names at; /* The latest origin asked for, and its number. */
    uint32_t origin;

    /* For the readers that need them. */
    rig_map seen;         /* Every address so far. */
    uint64_t pool_bytes;  /* The latest size of the recorded allocator's pool. */
    uint64_t null_blocks; /* Live blocks of no size, which have no address to name them. */
} rig_file_device;

typedef struct {
    rig_stacks *stacks;
    GPtrArray *list; /* In order of first mention. */
    rig_map by_number;
} rig_file_devices;

rig_file_devices rig_file_devices_start(void);
void rig_file_devices_clear(rig_file_devices *devices);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(rig_file_devices, rig_file_devices_clear)

/* Finds or adds the device. */
rig_file_device *rig_file_device_get(rig_file_devices *devices, int number, GError **error);

/* As rig_builder_origin, but quick when the origin is that of the entry before. */
bool rig_file_device_origin(rig_file_device *device, const rig_origin_names *names,
                            uint32_t *origin, GError **error);

/* Raises the recorded peak of reserved memory to at least this. */
void rig_file_device_note_reserved(rig_file_device *device, uint64_t bytes);

/* Seals every device's trace, and appends it. Fails if there is none. */
bool rig_file_devices_finish(rig_file_devices *devices, GPtrArray *traces, GError **error);

#endif
