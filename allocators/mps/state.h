/* The state of the `mps` model, shared by its files. mps.c describes the algorithm. */
#ifndef ALLOCRIG_MPS_STATE_H
#define ALLOCRIG_MPS_STATE_H

#include "../parts/order.h"
#include "../parts/policy.h"

#define MPS_ALIGNMENT_BYTES UINT64_C(256)
#define MPS_PAGE_BYTES (16 * RIG_KIB)
#define MPS_SMALL_REQUEST_BYTES RIG_MIB

/* PyTorch's pool: the heaps and free memory that serve one class of sizes. */
typedef struct mps_pool {
    rig_pool cached; /* Free blocks that still have their Metal buffer. */
    rig_pool bare;   /* Those that have none. The classic design indexes its heaps here. */
    bool large;
    uint64_t free_bytes; /* Classic: of the cached buffers. Placement: of all free blocks. */
    uint64_t lookups;    /* Classic: the clock that ages cached buffers. */
    rig_chunk *by_run, *by_idleness; /* Placement: address trees of the two keys of each heap. */
    struct mps_heap *changed;        /* Placement: the heaps whose keys may be too small. */
    /* PyTorch's large pool keeps the heaps for requests from the threshold up apart from the rest.
     * Here they are two pools, each the other's twin, which give up their idle heaps as one. */
    struct mps_pool *twin;
} mps_pool;

/* A Metal heap. It is the `notes` of its segment. */
typedef struct mps_heap {
    /* Its address is a serial number. Classic: its bytes are the heap's room, as an entry of
     * `bare`. Placement: no run of free blocks is longer than they. */
    rig_chunk key;
    rig_segment *segment;
    mps_pool *pool;
    uint64_t used_bytes;
    bool dedicated;  /* It was made to the size of one request. */
    bool idle;       /* A flush would release it. */
    rig_chunk *gaps; /* Classic: an address tree of the ranges without a buffer. */
    bool changed;    /* Placement: it is on its pool's list of that name. */
    struct mps_heap *next_changed;
    rig_chunk idle_key; /* Placement: it has 1 byte if the heap may be idle, or else 0. */
} mps_heap;

typedef struct {
    mps_pool *pool;
    uint64_t bytes; /* Rounded. */
    bool pressure;
    bool over_limit; /* As of the last mps_review. */
} mps_request;

/* `allocate` returns a used chunk. */
typedef struct {
    rig_status (*allocate)(rig_allocator *mps, mps_request *request, rig_chunk **chunk);
    void (*free)(rig_allocator *mps, rig_chunk *chunk);
    void (*flush)(rig_allocator *mps);
} mps_design;

enum { MPS_TINY, MPS_SMALL, MPS_LARGE, MPS_OVER_THRESHOLD, MPS_POOLS };

struct rig_allocator {
    rig_heap heap;
    const mps_design *design;
    bool buckets;
    uint64_t tiny_request_bytes;    /* 0 if there is no pool for those. */
    uint64_t threshold_bytes;       /* RIG_UNLIMITED where it is off. */
    uint64_t high_bytes, low_bytes; /* The watermarks. RIG_UNLIMITED where one is off. */
    uint64_t idle_bytes;            /* Of the idle heaps. */
    uint64_t serials;
    mps_pool pools[MPS_POOLS];
};

extern const mps_design mps_classic, mps_placement;

/* Makes a heap for the request, unless that is over the limit. Returns the used chunk that fills
 * it, which can be split once. */
rig_status mps_add_heap(rig_allocator *mps, const mps_request *request, rig_chunk **chunk);
/* The chunk must fill its heap, and not be free. */
void mps_release_heap(rig_allocator *mps, rig_chunk *chunk);

/* Returns all Metal memory of the process, whether the allocator's or not. */
static inline uint64_t mps_device_bytes(const rig_allocator *mps) {
    rig_target_usage usage = rig_heap_usage(&mps->heap);
    return usage.reserved_bytes + usage.outside_bytes;
}

/* Looks at the high watermark again, after heaps may have been released. */
static inline void mps_review(const rig_allocator *mps, mps_request *request) {
    request->over_limit = mps_device_bytes(mps) + request->bytes > mps->high_bytes;
}

static inline mps_heap *mps_heap_of(const rig_chunk *chunk) {
    return chunk->segment->notes;
}

static inline void mps_set_idle(rig_allocator *mps, mps_heap *home, bool idle) {
    if (home->idle != idle) {
        home->idle = idle;
        mps->idle_bytes += idle ? home->segment->bytes : -home->segment->bytes;
    }
}

#endif
