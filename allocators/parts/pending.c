#include "pending.h"

#include "slots.h"

#include <stdlib.h>

/* One stream's use of one chunk: first on the chunk's list, then in the stream's queue. */
typedef struct rig_use {
    struct rig_use *next;
    rig_chunk *chunk;
    rig_stream stream;
    rig_fence *fence;
} rig_use;

/* A stream's fences pass in order, so only the oldest needs asking about. */
typedef struct rig_queue {
    rig_use *oldest, *newest;
    struct rig_queue *next_busy, **busy_link;
} rig_queue;

rig_status rig_pending_add_use(rig_pending *pending, rig_chunk *chunk, rig_stream stream) {
    for (const rig_use *use = chunk->uses; use; use = use->next) {
        if (use->stream == stream)
            return RIG_OK;
    }
    if (!RIG_SLOTS_REACH(pending->queues, pending->queue_count, stream))
        return RIG_NO_HOST_MEMORY;
    if (!pending->queues[stream])
        pending->queues[stream] = calloc(1, sizeof(rig_queue));
    rig_use *use = pending->queues[stream] ? malloc(sizeof *use) : NULL;
    if (!use)
        return RIG_NO_HOST_MEMORY;
    *use = (rig_use){.next = chunk->uses, .chunk = chunk, .stream = stream};
    chunk->uses = use;
    return RIG_OK;
}

void rig_pending_defer(rig_pending *pending, rig_chunk *chunk) {
    chunk->state = RIG_CHUNK_PENDING;
    chunk->fences_left = 0;
    while (chunk->uses) {
        rig_use *use = chunk->uses;
        chunk->uses = use->next;
        chunk->fences_left++;
        use->next = NULL;
        use->fence = pending->target->record_fence(pending->target, use->stream);

        rig_queue *queue = pending->queues[use->stream];
        if (queue->oldest) {
            queue->newest->next = use;
        } else {
            queue->oldest = use;
            queue->next_busy = pending->busy;
            if (queue->next_busy)
                queue->next_busy->busy_link = &queue->next_busy;
            queue->busy_link = &pending->busy;
            pending->busy = queue;
        }
        queue->newest = use;
    }
}

typedef void reclaimer(rig_allocator *allocator, rig_chunk *chunk);

/* Ends the queue's oldest use, if it has one that is done. */
static bool collect_oldest(rig_target *target, rig_queue *queue, bool wait, reclaimer *reclaim,
                           rig_allocator *allocator) {
    rig_use *use = queue->oldest;
    if (!use || (!wait && !target->fence_passed(target, use->fence)))
        return false;
    if (wait)
        target->wait_fence(target, use->fence);
    queue->oldest = use->next;
    if (!queue->oldest) {
        *queue->busy_link = queue->next_busy;
        if (queue->next_busy)
            queue->next_busy->busy_link = queue->busy_link;
    }
    target->destroy_fence(target, use->fence);
    if (--use->chunk->fences_left == 0)
        reclaim(allocator, use->chunk);
    free(use);
    return true;
}

static void collect_queue(rig_target *target, rig_queue *queue, bool wait, reclaimer *reclaim,
                          rig_allocator *allocator) {
    while (collect_oldest(target, queue, wait, reclaim, allocator))
        continue;
}

/* Takes one use for each time that a stream moved on, and leaves the cursor for the usual pass. */
static void collect_in_order(rig_pending *pending, reclaimer *reclaim, rig_allocator *allocator) {
    rig_target *target = pending->target;
    for (uint64_t cursor = pending->cursor; pending->busy;) {
        rig_stream stream = target->next_progress(target, &cursor);
        if (stream == RIG_NO_STREAM || stream == RIG_ANY_STREAM)
            return;
        if (stream < pending->queue_count && pending->queues[stream])
            collect_oldest(target, pending->queues[stream], false, reclaim, allocator);
    }
}

void rig_pending_collect(rig_pending *pending, bool wait, reclaimer *reclaim,
                         rig_allocator *allocator) {
    rig_target *target = pending->target;
    if (pending->in_order)
        collect_in_order(pending, reclaim, allocator);
    while (!wait && pending->busy) {
        rig_stream stream = target->next_progress(target, &pending->cursor);
        if (stream == RIG_NO_STREAM)
            return;
        if (stream == RIG_ANY_STREAM)
            break;
        if (stream < pending->queue_count && pending->queues[stream])
            collect_queue(target, pending->queues[stream], false, reclaim, allocator);
    }
    for (rig_queue *queue = pending->busy, *next; queue; queue = next) {
        next = queue->next_busy;
        collect_queue(target, queue, wait, reclaim, allocator);
    }
}

static void forget_uses(rig_target *target, rig_use *use) {
    for (rig_use *next; use; use = next) {
        next = use->next;
        target->destroy_fence(target, use->fence);
        free(use);
    }
}

void rig_pending_clear(rig_pending *pending, const rig_heap *heap) {
    if (!pending->queues)
        return;
    for (const rig_segment *segment = heap->oldest; segment; segment = segment->newer) {
        for (const rig_chunk *chunk = segment->first; chunk; chunk = chunk->next)
            forget_uses(pending->target, chunk->uses);
    }
    for (size_t i = 0; i < pending->queue_count; i++) {
        if (pending->queues[i])
            forget_uses(pending->target, pending->queues[i]->oldest);
        free(pending->queues[i]);
    }
    free(pending->queues);
    *pending = (rig_pending){0};
}
