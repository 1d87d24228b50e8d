/* Makes a policy that knows nothing of streams safe on several, without changing its placement.
 *
 * Whenever a request or a free comes from another stream than the last one did, the new stream is
 * made to wait for the old. The streams then act as one, so any free chunk may go to any of them.
 * The host never waits, and a program with one stream pays one comparison. */
#ifndef ALLOCRIG_PARTS_ORDER_H
#define ALLOCRIG_PARTS_ORDER_H

#include "heap.h"

/* Holds back later work on `later` until what is now queued on `earlier` is done. */
RIG_COLD void rig_order_streams(rig_target *target, rig_stream earlier, rig_stream later);

RIG_HOT void rig_order_enter(rig_heap *heap, rig_stream stream) {
    if (RIG_UNLIKELY(stream != heap->last_stream)) {
        rig_stream earlier = heap->last_stream;
        heap->last_stream = stream;
        rig_order_streams(heap->target, earlier, stream);
    }
}

/* The last step of `allocate`. */
RIG_HOT rig_status rig_order_hand_out(rig_heap *heap, rig_chunk *chunk, const rig_origin *origin,
                                      rig_block *block) {
    *block = rig_chunk_block(chunk);
    chunk->stream = origin->stream;
    rig_order_enter(heap, origin->stream);
    return RIG_OK;
}

/* The first step of `free`. Returns the block's chunk, or NULL for a block of 0 bytes. */
RIG_HOT rig_chunk *rig_order_take_back(rig_heap *heap, const rig_block *block) {
    rig_chunk *chunk = block->handle;
    if (RIG_LIKELY(chunk))
        rig_order_enter(heap, chunk->stream);
    return chunk;
}

#endif
