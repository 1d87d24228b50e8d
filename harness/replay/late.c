/* Frees that complete late. Each queues work on its stream, which ends at the recorded completion,
 * or sooner if the allocator waits for it. An allocator that knows nothing of streams is told of
 * the free only then. */
#include "replay/state.h"

rig_status rig_late_begin(rig_replay *replay, const rig_event *event) {
    const rig_origin *origin = &replay->job.trace->origins.items[event->origin];
    rig_late_free late = {rig_device_queue(replay->device, origin->stream), event->bytes,
                          event->slot, origin};
    if (!late.ticket ||
        !rig_map_put(&replay->late_by_slot, event->slot, (uint32_t)replay->late_frees.count) ||
        !rig_array_push(&replay->late_frees, late))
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

void rig_late_complete(rig_replay *replay, uint32_t slot) {
    uint32_t index = rig_map_get(&replay->late_by_slot, slot);
    if (index == RIG_ABSENT)
        return;
    const rig_late_free *late = &replay->late_frees.items[index];
    rig_device_finish(replay->device, late->origin->stream, late->ticket);
    end_late_free(replay, index);
}

void rig_late_sweep(rig_replay *replay) {
    replay->waits_seen = replay->counters->waits;
    for (size_t i = replay->late_frees.count; i--;) {
        const rig_late_free *late = &replay->late_frees.items[i];
        if (rig_device_finished(replay->device, late->origin->stream, late->ticket))
            end_late_free(replay, i);
    }
}

void rig_late_drain(rig_replay *replay) {
    if (replay->late_frees.count == 0)
        return;
    rig_target *target = rig_device_target(replay->device);
    target->synchronize(target);
    rig_late_sweep(replay);
}
