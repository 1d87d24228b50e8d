/* Frees that must wait because other streams still use the chunk. */
#ifndef ALLOCRIG_PARTS_PENDING_H
#define ALLOCRIG_PARTS_PENDING_H

#include "heap.h"

/* All zeroes, with `target` set, has nothing pending. */
typedef struct {
    rig_target *target;
    struct rig_queue *busy;    /* The streams that something waits for; NULL if none. */
    struct rig_queue **queues; /* By stream. */
    size_t queue_count;
    uint64_t cursor; /* For the target's `next_progress`. */
    bool in_order;   /* Reclaim in the order of completion across streams too, which is slower. */
} rig_pending;

/* Forgets all uses and pending frees of the heap's chunks. Call it before rig_heap_clear. */
void rig_pending_clear(rig_pending *pending, const rig_heap *heap);

/* Notes that `stream` uses a chunk. Its free must then go through rig_pending_defer. */
rig_status rig_pending_add_use(rig_pending *pending, rig_chunk *chunk, rig_stream stream);

/* Starts the wait of a chunk whose `uses` is not NULL. */
void rig_pending_defer(rig_pending *pending, rig_chunk *chunk);

/* Hands `reclaim` each chunk whose streams are done with it. With `wait`, that is all of them. */
void rig_pending_collect(rig_pending *pending, bool wait,
                         void (*reclaim)(rig_allocator *allocator, rig_chunk *chunk),
                         rig_allocator *allocator);

#endif
