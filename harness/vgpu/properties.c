/* What a GPU says of itself. */
#include "vgpu/context.h"

#include <stdio.h>

void vgpu_uuid(int place, unsigned char *uuid) {
    memcpy(uuid, "allocrig virtua", VGPU_UUID_BYTES);
    uuid[VGPU_UUID_BYTES - 1] = (unsigned char)place;
}

static int attribute_of(int gpu, int attribute) {
    const rig_card *card = vgpu_machine()->card;
#define PROPERTY_VALUE(name, number, field, in_12, in_13, bytes, value) [number] = (value),
#define ATTRIBUTE_VALUE(name, number, in_12, value) [number] = (value),
    const int values[] = {VGPU_PROPERTIES(PROPERTY_VALUE) VGPU_ATTRIBUTES(ATTRIBUTE_VALUE)};
    return (size_t)attribute < sizeof values / sizeof *values ? values[attribute] : 0;
}

VGPU_CALL(cuDeviceGetAttribute, int *value, int attribute, int number) {
    VGPU_ENTER(VGPU_NEEDS_INIT);
    const vgpu_device *device = vgpu_device_at(number);
    if (!device)
        return vgpu_no_such_device();
    *value = attribute_of(device->place, attribute);
    return VGPU_OK;
}

VGPU_CALL(cuDeviceGetName, char *name, int room, int number) {
    VGPU_ENTER(VGPU_NEEDS_INIT);
    snprintf(name, (size_t)room, "%s", vgpu_machine()->card->full_name);
    return vgpu_device_at(number) ? VGPU_OK : vgpu_no_such_device();
}

VGPU_CALL(cuDeviceGetUuid_v2, unsigned char *uuid, int number) {
    VGPU_ENTER(VGPU_NEEDS_INIT);
    if (!vgpu_device_at(number))
        return vgpu_no_such_device();
    vgpu_uuid(vgpu_device_at(number)->place, uuid);
    return VGPU_OK;
}

VGPU_CALL(cuDeviceTotalMem_v2, size_t *bytes, int number) {
    VGPU_ENTER(VGPU_NEEDS_INIT);
    *bytes = vgpu_machine()->total_bytes;
    return vgpu_device_at(number) ? VGPU_OK : vgpu_no_such_device();
}

VGPU_CALL(cuDeviceGetPCIBusId, char *text, int room, int number) {
    VGPU_ENTER(VGPU_NEEDS_INIT);
    if (!vgpu_device_at(number))
        return vgpu_no_such_device();
    snprintf(text, (size_t)room, "0000:%02X:00.0", vgpu_device_at(number)->place + 1);
    return VGPU_OK;
}

static int get_properties(vgpu_properties *properties, int number, bool is_12) {
#define PROPERTY_PLACE(name, number, field, in_12, in_13, bytes, value) {number, in_12, in_13},
#define ATTRIBUTE_PLACE(name, number, in_12, value) {number, in_12, 0},
    static const struct {
        int attribute, in_12, in_13;
    } places[] = {VGPU_PROPERTIES(PROPERTY_PLACE) VGPU_ATTRIBUTES(ATTRIBUTE_PLACE)};

    memset(properties, 0, is_12 ? VGPU_PROPERTIES_12_BYTES : VGPU_PROPERTIES_13_BYTES);
    int status = cuDeviceGetName(properties->name, sizeof properties->name, number);
    if (status)
        return status;
    int place = vgpu_device_at(number)->place;
    vgpu_uuid(place, properties->uuid);
    properties->total_bytes = vgpu_machine()->total_bytes;
    for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
        int offset = is_12 ? places[i].in_12 : places[i].in_13;
        int value = attribute_of(place, places[i].attribute);
        /* CUDA's hosts are little-endian, so this serves the wider fields too. */
        if (offset)
            memcpy((char *)properties + offset, &value, sizeof value);
    }
    return VGPU_OK;
}

VGPU_FORWARD(cudaGetDeviceProperties_v2, get_properties(properties, number, true),
             vgpu_properties *properties, int number)
VGPU_FORWARD(cudaGetDeviceProperties, get_properties(properties, number, false),
             vgpu_properties *properties, int number)
VGPU_FORWARD(cudaDeviceGetAttribute, cuDeviceGetAttribute(value, attribute, number), int *value,
             int attribute, int number)
VGPU_FORWARD(cudaDeviceGetPCIBusId, cuDeviceGetPCIBusId(text, room, number), char *text, int room,
             int number)
