/* Frees that complete late. Each queues work on its stream, which ends at the recorded completion,
 * or sooner if the allocator waits for it. An allocator that knows nothing of streams is told of
 * the free only then. */
#include "replay/state.h"

static bool remember(rig_replay *replay, const rig_late_free *late) {
    rig_stream stream = late->origin->stream;
    return rig_array_pad(&replay->late_by_stream, (size_t)stream + 1) &&
           rig_array_reserve(&replay->finished_late, replay->late_frees.count + 1) &&
           rig_map_put(&replay->late_by_slot, late->slot, (uint32_t)replay->late_frees.count) &&
           rig_array_push(&replay->late_frees, *late) &&
           rig_array_push(&replay->late_by_stream.items[stream].tickets,
                          (rig_late_ticket){late->ticket, late->slot});
}

rig_status rig_late_begin(rig_replay *replay, const rig_event *event) {
    const rig_origin *origin = &replay->job.trace->origins.items[event->origin];
    rig_late_free late = {rig_device_queue(replay->device, origin->stream), event->bytes,
                          event->slot, origin};
    if (!late.ticket || !remember(replay, &late))
        return RIG_NO_HOST_MEMORY;
    replay->outcome.now.live_bytes -= event->bytes;
    if (!replay->table->use_on_stream)
        return RIG_OK;
    const rig_block *block = &replay->blocks[event->slot];
    rig_status status = replay->table->use_on_stream(replay->allocator, block, origin->stream);
    if (status == RIG_OK)
        replay->table->free(replay->allocator, block, origin);
    return status;
}

static void end_late_free(rig_replay *replay, size_t index) {
    rig_late_free late = replay->late_frees.items[index];
    rig_late_free last = replay->late_frees.items[--replay->late_frees.count];
    rig_map_take(&replay->late_by_slot, late.slot);
    if (last.slot != late.slot) {
        replay->late_frees.items[index] = last;
        rig_map_put(&replay->late_by_slot, last.slot, (uint32_t)index);
    }
    const rig_block *block = &replay->blocks[late.slot];
    rig_replay_uncount_block(replay, late.bytes, block->bytes, false);
    if (!replay->table->use_on_stream)
        replay->table->free(replay->allocator, block, late.origin);
    rig_watchdog_tick();
}

static void drop_first(rig_late_queue *queue) {
    if (++queue->first == queue->tickets.count)
        queue->first = queue->tickets.count = 0;
}

void rig_late_complete(rig_replay *replay, uint32_t slot) {
    uint32_t index = rig_map_get(&replay->late_by_slot, slot);
    if (index == RIG_ABSENT)
        return;
    const rig_late_free *late = &replay->late_frees.items[index];
    rig_device_finish(replay->device, late->origin->stream, late->ticket);
    rig_late_queue *queue = &replay->late_by_stream.items[late->origin->stream];
    if (queue->tickets.items[queue->first].ticket == late->ticket)
        drop_first(queue);
    end_late_free(replay, index);
}

/* Moves the stream's finished frees from its queue to `finished_late`. */
static void collect_finished(rig_replay *replay, rig_stream stream) {
    rig_late_queue *queue = &replay->late_by_stream.items[stream];
    for (; queue->tickets.count; drop_first(queue)) {
        rig_late_ticket first = queue->tickets.items[queue->first];
        if (!rig_device_finished(replay->device, stream, first.ticket))
            return;
        uint32_t index = rig_map_get(&replay->late_by_slot, first.slot);
        const rig_late_free *late = index == RIG_ABSENT ? NULL : &replay->late_frees.items[index];
        if (late && late->ticket == first.ticket && late->origin->stream == stream)
            replay->finished_late.items[replay->finished_late.count++] = index;
    }
}

static int by_index(const void *a, const void *b) {
    return rig_compare(*(const uint32_t *)a, *(const uint32_t *)b);
}

void rig_late_sweep(rig_replay *replay) {
    replay->waits_seen = replay->counters->waits;
    rig_target *target = rig_device_target(replay->device);
    for (rig_stream stream;
         (stream = target->next_progress(target, &replay->progress_cursor)) != RIG_NO_STREAM;) {
        for (size_t i = 0; stream == RIG_ANY_STREAM && i < replay->late_frees.count; i++)
            collect_finished(replay, replay->late_frees.items[i].origin->stream);
        if (stream < replay->late_by_stream.count)
            collect_finished(replay, stream);
    }
    /* From the top down, since ending one moves the last into its place. */
    rig_array_sort(&replay->finished_late, by_index);
    while (replay->finished_late.count)
        end_late_free(replay, replay->finished_late.items[--replay->finished_late.count]);
}

void rig_late_drain(rig_replay *replay) {
    if (replay->late_frees.count == 0)
        return;
    rig_target *target = rig_device_target(replay->device);
    target->synchronize(target);
    rig_late_sweep(replay);
}

void rig_late_clear(rig_replay *replay) {
    for (size_t i = 0; i < replay->late_by_stream.count; i++)
        rig_array_clear(&replay->late_by_stream.items[i].tickets);
    rig_array_clear(&replay->late_by_stream);
    rig_array_clear(&replay->finished_late);
    rig_array_clear(&replay->late_frees);
    rig_map_clear(&replay->late_by_slot);
}
