/* A builder for each device of a file whose entries name their devices. */
#ifndef ALLOCRIG_TRACE_FORMATS_DEVICES_H
#define ALLOCRIG_TRACE_FORMATS_DEVICES_H

#include "trace/builder.h"

typedef struct {
    int number;
    rig_builder *builder;
    rig_map seen;        /* For the reader's use: every key so far. */
    rig_origin_names at; /* The latest origin asked for, and its number. */
    uint32_t origin;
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

/* Seals every device's trace, and appends it. Fails if there is none. */
bool rig_file_devices_finish(rig_file_devices *devices, GPtrArray *traces, GError **error);

#endif
