#include "trace/formats/devices.h"

#include "trace/format.h"

static void free_device(void *item) {
    rig_file_device *device = item;
    rig_builder_free(device->builder);
    rig_map_clear(&device->seen);
    g_free(device);
}

rig_file_devices rig_file_devices_start(void) {
    return (rig_file_devices){rig_stacks_new(), g_ptr_array_new_with_free_func(free_device)};
}

void rig_file_devices_clear(rig_file_devices *devices) {
    g_ptr_array_unref(devices->list);
    rig_stacks_unref(devices->stacks);
    rig_map_clear(&devices->by_number);
}

rig_file_device *rig_file_device_get(rig_file_devices *devices, int number, GError **error) {
    uint32_t index = rig_map_get(&devices->by_number, (uint64_t)number);
    if (index != RIG_ABSENT)
        return devices->list->pdata[index];
    if (devices->list->len == RIG_MAX_DEVICES) {
        rig_bad_input(error, "more than %d devices", RIG_MAX_DEVICES);
        return NULL;
    }
    if (!rig_map_put(&devices->by_number, (uint64_t)number, devices->list->len)) {
        rig_no_memory(error);
        return NULL;
    }
    rig_file_device *device = g_new0(rig_file_device, 1);
    device->builder = rig_builder_new(devices->stacks);
    rig_builder_trace(device->builder)->device = device->number = number;
    g_ptr_array_add(devices->list, device);
    return device;
}

bool rig_file_device_origin(rig_file_device *device, const rig_origin_names *names,
                            uint32_t *origin, GError **error) {
    if (memcmp(names, &device->at, sizeof *names) != 0) {
        if (!rig_builder_origin(device->builder, names, &device->origin, error))
            return false;
        device->at = *names;
    }
    *origin = device->origin;
    return true;
}

void rig_file_device_note_reserved(rig_file_device *device, uint64_t bytes) {
    uint64_t *peak = &rig_builder_trace(device->builder)->recording.peak_reserved_bytes;
    *peak = *peak == RIG_UNKNOWN ? bytes : MAX(*peak, bytes);
}

bool rig_file_devices_finish(rig_file_devices *devices, GPtrArray *traces, GError **error) {
    for (unsigned i = 0; i < devices->list->len; i++) {
        rig_file_device *device = devices->list->pdata[i];
        rig_map_clear(&device->seen);
        rig_trace *trace = rig_builder_finish(device->builder, error);
        if (!trace)
            return rig_failed_at(error, "device %d: ", device->number);
        g_ptr_array_add(traces, trace);
    }
    return devices->list->len > 0 || rig_bad_input(error, "there are no rows below the header");
}
