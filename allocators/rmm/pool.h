/* RMM's pool resource, which is both an allocator (pool.c) and the upstream of the bins. */
#ifndef ALLOCRIG_RMM_POOL_H
#define ALLOCRIG_RMM_POOL_H

#include "lists.h"

/* The first rows of the options of an allocator that begins with a pool. */
enum { RMM_INITIAL, RMM_MAXIMUM, RMM_RECLAIM, RMM_POOL_OPTION_COUNT };
#define RMM_POOL_OPTIONS                                                                           \
    [RMM_INITIAL] = {"initial", RIG_OPTION_BYTES, "0", "the pool's first piece"},                  \
    [RMM_MAXIMUM] = {"maximum", RIG_OPTION_BYTES, NULL,                                            \
                     "the most that the pool may hold (default: no maximum)"},                     \
    [RMM_RECLAIM] = {"reclaim", RIG_OPTION_FLAG, "false",                                          \
                     "at the maximum, release idle pieces to make room, as newer RMM does"}

/* The start of the allocator's struct. */
typedef struct {
    rig_heap heap;
    rmm_lists lists;
    uint64_t initial_bytes; /* 0 once the first piece has been taken. */
    uint64_t maximum_bytes; /* May be RIG_UNLIMITED. */
    bool reclaims;
} rmm_pool;

rig_status rmm_pool_check(const rig_value *values, rig_message *why);
/* As rig_policy_create. */
rig_status rmm_pool_create(const rig_allocator_setup *setup, size_t bytes,
                           rig_allocator **allocator);

/* As the entries of the table. */
void rmm_pool_destroy(rig_allocator *allocator);
rig_status rmm_pool_allocate(rig_allocator *allocator, uint64_t bytes, const rig_origin *origin,
                             rig_block *block);
void rmm_pool_free(rig_allocator *allocator, const rig_block *block, const rig_origin *origin);

/* A block goes to the list of the stream that frees it, which must first catch up with the stream
 * that asked for it. */
static inline void rmm_change_stream(const rig_heap *heap, rig_chunk *chunk, rig_stream stream) {
    rig_order_streams(heap->target, chunk->stream, stream);
    chunk->stream = stream;
}

#endif
