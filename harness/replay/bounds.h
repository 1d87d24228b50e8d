/* How much memory a replay may have, from what the user says and what the recording shows. */
#ifndef ALLOCRIG_REPLAY_BOUNDS_H
#define ALLOCRIG_REPLAY_BOUNDS_H

#include "trace/trace.h"

/* --limit, --gpu-memory and --overhead. Each is RIG_UNKNOWN if it was not given. */
typedef struct {
    uint64_t limit_bytes, gpu_memory_bytes, overhead_bytes;
} rig_bounds_request;

#define RIG_NOTHING_REQUESTED ((rig_bounds_request){RIG_UNKNOWN, RIG_UNKNOWN, RIG_UNKNOWN})

typedef enum {
    RIG_BOUNDS_AS_GIVEN,
    RIG_BOUNDS_DEFAULT_OVERHEAD,  /* A card was named, and its overhead is the default. */
    RIG_BOUNDS_RECORDED_OVERHEAD, /* ... or follows from the recorded failure. */
    RIG_BOUNDS_RECORDED_CAPACITY, /* Nothing was given, and the recording filled its device. */
    RIG_BOUNDS_RECORDED_CAP,      /* Nothing was given, and the recording hit a software cap. */
} rig_bounds_source;

typedef struct {
    uint64_t limit_bytes;    /* The cap on reserved bytes, or RIG_UNLIMITED. */
    uint64_t capacity_bytes; /* What the device has for us, or RIG_UNLIMITED. */
    uint64_t card_bytes;     /* 0 if no card was named. */
    rig_bounds_source source;
} rig_bounds;

#define RIG_UNBOUNDED ((rig_bounds){RIG_UNLIMITED, RIG_UNLIMITED, 0, RIG_BOUNDS_AS_GIVEN})

rig_bounds rig_bounds_resolve(const rig_bounds_request *request, const rig_trace *trace);

/* Returns the part of a card that the allocator does not get, whether or not one was named. */
uint64_t rig_bounds_overhead(const rig_bounds_request *request, const rig_trace *trace);

/* Returns the tighter of the cap and the capacity. */
static inline uint64_t rig_bounds_bytes(const rig_bounds *bounds) {
    return MIN(bounds->limit_bytes, bounds->capacity_bytes);
}

#endif
