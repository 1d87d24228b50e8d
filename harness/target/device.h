/* A driver made into a rig_target: it counts what allocators take, enforces the limits, and keeps
 * track of the work that a trace says is queued on each stream. */
#ifndef ALLOCRIG_TARGET_DEVICE_H
#define ALLOCRIG_TARGET_DEVICE_H

#include "target/driver.h"

typedef struct rig_device rig_device;

typedef struct {
    uint64_t reserved_bytes, peak_reserved_bytes;
    uint64_t outside_bytes, peak_outside_bytes;
    uint64_t calls;           /* That take, map or return memory or addresses. */
    uint64_t page_moves;      /* Mappings of a page that had been mapped before. */
    double estimated_seconds; /* NaN where the driver has no figures. */
    uint64_t waits;           /* Goes up whenever work ends sooner than rig_device_finish says. */
} rig_device_counters;

/* Sees every call, under the device's lock. Either hook may be NULL. */
typedef struct {
    /* Asked before each call that can be refused, and before RECORD_FENCE and QUERY_FENCE. A
     * refused query answers "not yet". */
    bool (*refuses)(void *context, const rig_call *call);
    /* Told of each call that was carried out. */
    void (*sees)(void *context, const rig_call *call);
    void *context;
} rig_device_watcher;

rig_device *rig_device_open(const rig_device_setup *setup, GError **error);
void rig_device_close(rig_device *device);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(rig_device, rig_device_close)

rig_target *rig_device_target(rig_device *device);
rig_device *rig_device_of(rig_target *target);
/* The counters stay at this address, and up to date. */
const rig_device_counters *rig_device_read(const rig_device *device);
void rig_device_watch(rig_device *device, const rig_device_watcher *watcher);
/* Fails if the driver has failed in any way other than a refusal. */
bool rig_device_check(const rig_device *device, GError **error);

/* A simulated device has no bytes. On a real one, these copy to and from any address that is in a
 * region or mapped. A failure is also kept for rig_device_check. */
bool rig_device_has_bytes(const rig_device *device);
bool rig_device_write(rig_device *device, uint64_t address, const void *data, size_t length);
bool rig_device_peek(rig_device *device, uint64_t address, void *data, size_t length);

/* For real devices. See rig_driver. */
rig_status rig_device_probe(rig_device *device, rig_probe *probe);
void rig_device_touch(const rig_device *device, uint64_t address, uint64_t bytes);

/* Queues a piece of work on a stream. Returns its ticket, or 0 if the host has no memory. */
uint64_t rig_device_queue(rig_device *device, rig_stream stream);
/* Ends the stream's work up to and including that ticket's. */
void rig_device_finish(rig_device *device, rig_stream stream, uint64_t ticket);
bool rig_device_finished(const rig_device *device, rig_stream stream, uint64_t ticket);

/* Memory that the program takes past the allocator. It is counted, but no driver is asked. */
rig_status rig_device_take_outside(rig_device *device, uint64_t bytes);
void rig_device_return_outside(rig_device *device, uint64_t bytes);

#endif
