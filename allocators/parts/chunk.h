/* The unit of bookkeeping that all policies share. It lives on the host, outside the memory that
 * it describes, so the same code manages device memory and imaginary addresses. */
#ifndef ALLOCRIG_PARTS_CHUNK_H
#define ALLOCRIG_PARTS_CHUNK_H

#include <stdbool.h>
#include <stdint.h>

#define RIG_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define RIG_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
/* For the few functions on the path of every request. */
#define RIG_HOT static inline __attribute__((always_inline))
/* Keeps a rare path from weighing down the function that calls it. */
#define RIG_COLD __attribute__((noinline, cold))

typedef enum {
    RIG_CHUNK_USED,
    RIG_CHUNK_FREE,     /* Ready to hand out, and in an index. */
    RIG_CHUNK_PENDING,  /* Freed, and waiting for other streams. */
    RIG_CHUNK_UNMAPPED, /* Addresses without memory behind them. */
    RIG_CHUNK_VACATED,  /* Its pages have moved, but queued work may still reach them here. */
    RIG_CHUNK_MERGING,  /* In an address tree, and still growing. Lasts only within a free. */
} rig_chunk_state;

typedef struct rig_chunk rig_chunk;
struct rig_chunk {
    uint64_t address, bytes;
    rig_chunk *previous, *next; /* Neighbours in the segment, which chunks cover without gaps. */
    rig_chunk *left, *right;    /* While free: children in the index. Otherwise the policy's. */
    union {
        rig_chunk **link;  /* In a best-fit index: the pointer that points here. */
        rig_chunk *parent; /* In an address tree. */
    };
    uint32_t priority; /* Fixed and scattered, which keeps the index shallow. */
    uint16_t bin;
    uint8_t state;
    bool mark; /* The policy's own. A cut leaves that of the upper part undefined. */
    struct rig_pool *pool;
    struct rig_segment *segment;
    struct rig_use *uses; /* While used: the other streams that use it. */
    union {
        uint64_t stamp;         /* The policy's own, such as an age. */
        uint64_t largest_bytes; /* In an address tree: of this subtree. */
    };
    uint32_t census_index;
    union {
        uint32_t fences_left; /* While pending. */
        uint32_t stream;      /* While used, if the policy needs it: where it was requested. */
    };
};

/* Turns a serial number into a priority. Priorities shape a treap, but never its answers. */
static inline uint32_t rig_scatter(uint64_t number) {
    number *= UINT64_C(0x9e3779b97f4a7c15);
    return (uint32_t)((number ^ number >> 29) * UINT64_C(0xbf58476d1ce4e5b9) >> 32);
}

#endif
