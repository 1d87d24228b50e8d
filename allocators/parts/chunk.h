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
    uint64_t rank_offset;       /* See rig_chunk_rank. A cut gives it to the upper part too. */
    rig_chunk *previous, *next; /* Neighbours in the segment, which chunks cover without gaps. */
    rig_chunk *left, *right;    /* While free: children in the index. Otherwise the policy's. */
    union {
        rig_chunk **link;  /* In a best-fit index: the pointer that points here. */
        rig_chunk *parent; /* In an address tree. */
    };
    uint32_t priority; /* Scattered, which keeps the index shallow. Its top bits are the tier. */
    uint16_t bin;
    uint8_t state;
    bool mark; /* The policy's own. A cut leaves that of the upper part undefined. */
    struct rig_pool *pool;
    struct rig_segment *segment;
    union {
        struct rig_use *uses;   /* While used: the other streams that use it. */
        rig_chunk *next_listed; /* For a policy that tracks no uses: a list of its own. */
    };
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

/* Of free chunks of one size, best fit takes the lowest rank. That is the address, unless the
 * policy says otherwise. No two chunks of an index have the same. */
RIG_HOT uint64_t rig_chunk_rank(const rig_chunk *chunk) {
    return chunk->address + chunk->rank_offset;
}

/* The chunk must not be in a best-fit index. */
RIG_HOT void rig_chunk_set_rank(rig_chunk *chunk, uint64_t rank) {
    chunk->rank_offset = rank - chunk->address;
}

/* What is known of a free chunk. A higher tier is a higher priority, so those chunks lie at the top
 * of a treap, where a flush reaches them without visiting the rest. */
typedef enum {
    RIG_TIER_STRANDED,   /* None of it can go back to the target. */
    RIG_TIER_RELEASABLE, /* It is a whole region, or holds a whole page. */
    RIG_TIER_UNSEEN = 3, /* Nothing has looked at it since it entered the index. */
} rig_tier;

enum { RIG_TIER_SHIFT = 30 };

RIG_HOT rig_tier rig_chunk_tier(const rig_chunk *chunk) {
    return (rig_tier)(chunk->priority >> RIG_TIER_SHIFT);
}

RIG_HOT void rig_chunk_set_tier(rig_chunk *chunk, rig_tier tier) {
    chunk->priority = (chunk->priority & ((1U << RIG_TIER_SHIFT) - 1)) | (uint32_t)tier
                                                                             << RIG_TIER_SHIFT;
}

/* Turns a serial number into a priority. Priorities shape a treap, but never its answers. */
static inline uint32_t rig_scatter(uint64_t number) {
    number *= UINT64_C(0x9e3779b97f4a7c15);
    return (uint32_t)((number ^ number >> 29) * UINT64_C(0xbf58476d1ce4e5b9) >> 32);
}

#endif
