/* Looking at a real device. None of this is counted, limited or watched. */
#include "target/device_state.h"

static bool call_unseen(rig_device *device, rig_call *call) {
    rig_message why;
    why.text[0] = '\0';
    pthread_mutex_lock(&device->lock);
    rig_status status = device->driver->call(device->state, call, &why);
    if (status != RIG_OK)
        rig_device_note_fault(device, status, &why);
    pthread_mutex_unlock(&device->lock);
    return status == RIG_OK;
}

void *rig_device_native_stream(rig_target *target, rig_stream stream) {
    rig_call call = {.kind = RIG_CALL_FIND_STREAM, .stream = stream};
    call_unseen(rig_device_of(target), &call);
    return (void *)call.handle;
}

bool rig_device_has_bytes(const rig_device *device) {
    return !device->driver->simulated;
}

bool rig_device_write(rig_device *device, uint64_t address, const void *data, size_t length) {
    return call_unseen(device, &(rig_call){RIG_CALL_WRITE, address, length, (uintptr_t)data});
}

bool rig_device_peek(rig_device *device, uint64_t address, void *data, size_t length) {
    return call_unseen(device, &(rig_call){RIG_CALL_READ, address, length, (uintptr_t)data});
}

rig_status rig_device_probe(rig_device *device, rig_probe *probe) {
    rig_message why;
    why.text[0] = '\0';
    pthread_mutex_lock(&device->lock);
    rig_status status = device->driver->probe(device->state, probe, &why);
    if (status != RIG_OK)
        rig_device_note_fault(device, status, &why);
    pthread_mutex_unlock(&device->lock);
    return status;
}

void rig_device_touch(const rig_device *device, uint64_t address, uint64_t bytes) {
    if (device->driver->touch)
        device->driver->touch(device->state, address, bytes);
}
