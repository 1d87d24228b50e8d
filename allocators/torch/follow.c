/* Following a recording: taking over its starting state, and repeating its releases. */
#include "../parts/idle.h"
#include "../parts/ranges.h"
#include "state.h"

/* Maps a recorded piece of a range, and returns it used. */
static rig_status restore_pages(rig_allocator *torch, rig_pool *pool,
                                const rig_saved_segment *segment, rig_chunk **chunk) {
    rig_chunk *hole = NULL;
    if (!torch->restored_range || torch->restored_address != segment->range_address) {
        rig_status status = torch_add_range(torch, pool, segment->small, &hole);
        if (status != RIG_OK)
            return status;
        torch->restored_range = hole->segment;
        torch->restored_address = segment->range_address;
    }
    const rig_segment *range = torch->restored_range;
    uint64_t offset = segment->address - segment->range_address;
    if (offset % range->page_bytes || segment->bytes % range->page_bytes || offset > range->bytes)
        return RIG_INVALID;
    uint64_t address = range->address + offset;
    /* Nothing has searched for room yet, so no hole has a key. */
    for (hole = pool->unmapped.keyless; hole; hole = hole->right) {
        if (hole->segment == range && hole->address + (offset != 0) <= address &&
            address + segment->bytes <= hole->address + hole->bytes) {
            rig_status status =
                rig_range_map(&torch->heap, hole, address - hole->address, segment->bytes, chunk);
            if (status == RIG_OK)
                rig_heap_take(&torch->heap, *chunk);
            return status;
        }
    }
    return RIG_INVALID;
}

/* Works out a block's size where the recording does not say: a gap too small to have been split
 * off belongs to it. */
static uint64_t granted_bytes(const torch_settings *settings, const rig_saved_block *block,
                              uint64_t room_bytes) {
    if (block->granted_bytes != RIG_UNKNOWN)
        return block->granted_bytes < room_bytes ? block->granted_bytes : room_bytes;
    uint64_t bytes = torch_block_bytes(settings, block->requested_bytes);
    return bytes < room_bytes && torch_splits(settings, bytes, room_bytes - bytes) ? bytes
                                                                                   : room_bytes;
}

rig_status torch_restore(rig_allocator *torch, const rig_saved_segment *segment,
                         const rig_saved_block *saved, size_t count, rig_block *blocks) {
    /* Regions made before expandable segments were turned on stay in the same pools. */
    if (segment->range_address && !torch->settings.expandable)
        return RIG_INVALID;
    torch_lane *lane = torch_find_lane(torch, &segment->origin);
    if (!lane)
        return RIG_NO_HOST_MEMORY;
    rig_heap *heap = &torch->heap;
    rig_pool *pool = segment->small ? &lane->small : &lane->large;
    torch_mark_unflushed(torch, pool);
    rig_chunk *rest = NULL;
    rig_status status = segment->range_address
                            ? restore_pages(torch, pool, segment, &rest)
                            : torch_add_region(torch, pool, segment->bytes, &rest);
    if (status != RIG_OK)
        return status;

    uint64_t recorded_address = segment->address; /* Of `rest`. */
    for (size_t i = 0; i < count; i++) {
        if (!rest)
            return RIG_INVALID;
        if (!rig_heap_add_spares(heap, 2))
            return RIG_NO_HOST_MEMORY;
        if (saved[i].address > recorded_address) {
            rest = rig_heap_cut(heap, rest, saved[i].address - recorded_address);
            rig_heap_put(heap, rest->previous);
        }
        uint64_t room_bytes = i + 1 < count ? saved[i + 1].address - saved[i].address : rest->bytes;
        uint64_t bytes = granted_bytes(&torch->settings, &saved[i], room_bytes);
        rig_chunk *chunk = rest;
        rest = bytes < chunk->bytes ? rig_heap_cut(heap, chunk, bytes) : NULL;
        blocks[i] = rig_chunk_block(chunk);
        recorded_address = saved[i].address + bytes;
    }
    if (rest)
        rig_heap_put(heap, rest);
    return RIG_OK;
}

/* Returns the free chunk of the pool that gave up these bytes: it exceeds them by less than a page
 * at each end. */
static rig_chunk *find_released(const rig_allocator *torch, rig_pool *pool, uint64_t address,
                                uint64_t bytes) {
    uint64_t most_bytes = bytes + 2 * torch->settings.large_segment_bytes;
    for (rig_chunk *chunk = rig_idle_first(pool, bytes); chunk && chunk->bytes < most_bytes;
         chunk = rig_idle_after(pool, chunk)) {
        if (chunk->segment->page_bytes && address - chunk->address < chunk->bytes)
            return chunk;
    }
    return NULL;
}

void torch_evict(rig_allocator *torch, uint64_t address, uint64_t bytes) {
    rig_pending_collect(&torch->pending, true, torch_reclaim, torch);
    const rig_segment *segment = rig_heap_segment_at(&torch->heap, address);
    if (!segment)
        return;
    torch_settle(segment->pool);
    rig_chunk *chunk = segment->first;
    if (segment->page_bytes) {
        if ((chunk = find_released(torch, chunk->pool, address, bytes)))
            torch_unmap(torch, chunk);
    } else if (chunk->state == RIG_CHUNK_FREE && rig_chunk_fills_segment(chunk) &&
               address == segment->address && bytes <= segment->bytes) {
        rig_heap_release(&torch->heap, chunk);
    }
}
