/* A target is the device that an allocator draws on. It hands out whole regions, or address ranges
 * and pages to map into them, and it keeps the count of reserved bytes and driver calls.
 *
 * All calls are thread-safe. Those that return a status may refuse at any time. */
#ifndef ALLOCRIG_TARGET_H
#define ALLOCRIG_TARGET_H

#include "status.h"

#include <stdbool.h>
#include <stdint.h>

/* Streams are numbered densely. 0 is the default stream. */
typedef uint32_t rig_stream;

/* From `next_progress`: there is no more to tell, or the target cannot tell which. */
#define RIG_NO_STREAM UINT32_MAX
#define RIG_ANY_STREAM (UINT32_MAX - 1)

/* Physical memory without an address: a CUDA allocation handle. */
typedef struct rig_page rig_page;

/* A point in a stream's queue of work: a CUDA event. NULL is a fence that has already passed. */
typedef struct rig_fence rig_fence;

typedef struct {
    uint64_t reserved_bytes; /* Regions and pages held. A page mapped twice counts once. */
    uint64_t outside_bytes;  /* Memory that the program took without asking the allocator. */
} rig_target_usage;

typedef struct rig_target rig_target;
struct rig_target {
    const char *name;
    bool host_memory;           /* Addresses can be dereferenced. */
    uint64_t page_bytes;        /* Pages, ranges and mapped addresses are multiples of this. */
    uint64_t device_bytes;      /* The device's nominal size, for policies that take a share. */
    uint64_t max_region_bytes;  /* Larger regions are always refused. */
    uint64_t working_set_bytes; /* What the device recommends staying under. */

    /* Regions are aligned to at least 512 bytes. Like cudaFree, `release` first waits for all
     * queued work. */
    rig_status (*acquire)(rig_target *target, uint64_t bytes, uint64_t *address);
    void (*release)(rig_target *target, uint64_t address, uint64_t bytes);

    /* A range costs no memory. It must have nothing mapped when it is dropped. */
    rig_status (*reserve_range)(rig_target *target, uint64_t bytes, uint64_t *address);
    void (*drop_range)(rig_target *target, uint64_t address, uint64_t bytes);

    /* A page is mapped whole, at any number of addresses at once. `unmap` does not wait for queued
     * work, and a page must be unmapped everywhere before it is destroyed. */
    rig_status (*create_page)(rig_target *target, uint64_t bytes, rig_page **page);
    void (*destroy_page)(rig_target *target, rig_page *page);
    rig_status (*map)(rig_target *target, uint64_t address, rig_page *page);
    void (*unmap)(rig_target *target, uint64_t address, rig_page *page);

    /* A fence passes when the work queued on its stream before it is done. If one cannot be made,
     * `record_fence` waits for that work and returns NULL. */
    rig_fence *(*record_fence)(rig_target *target, rig_stream stream);
    bool (*fence_passed)(rig_target *target, rig_fence *fence);
    void (*wait_fence)(rig_target *target, rig_fence *fence);
    /* Holds back later work on `stream` until the fence passes. The host does not wait. */
    void (*join_fence)(rig_target *target, rig_fence *fence, rig_stream stream);
    void (*destroy_fence)(rig_target *target, rig_fence *fence);
    /* Waits for all work on all streams. */
    void (*synchronize)(rig_target *target);

    rig_target_usage (*usage)(rig_target *target);

    /* For native allocators on the cuda target: the GPU's number, its primary CUcontext, and the
     * CUstream of a stream. NULL is the legacy default stream. */
    int gpu;
    void *native_context;
    void *(*native_stream)(rig_target *target, rig_stream stream);

    /* Spares asking every busy stream. Each call names a stream on which a fence may have passed
     * since `cursor`, which starts at 0, and moves the cursor on. */
    rig_stream (*next_progress)(rig_target *target, uint64_t *cursor);

    /* The most that reserved and outside bytes can come to, or RIG_UNLIMITED. A real device may
     * refuse sooner. */
    uint64_t capacity_bytes;

    /* While this is true, no stream has work and nothing checks the order of streams, so fences
     * and waits may be left out. Only a simulated target sets it. */
    bool idle;
};

#endif
