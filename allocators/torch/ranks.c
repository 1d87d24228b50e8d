/* Ranks (chunk.h) that order equal free blocks as the release does.
 *
 * By segment, each new one takes the next run of ranks, one for each of its bytes, and cuts keep
 * them in step. By block, each block that PyTorch would make takes the next rank. */
#include "../parts/ranges.h"
#include "state.h"

void torch_set_rank(rig_allocator *torch, rig_chunk *chunk, uint64_t rank) {
    bool indexed = chunk->state == RIG_CHUNK_FREE;
    if (indexed)
        rig_heap_take(&torch->heap, chunk);
    rig_chunk_set_rank(chunk, rank);
    if (indexed)
        rig_heap_put(&torch->heap, chunk);
}

void torch_rank_segment(rig_allocator *torch, rig_chunk *chunk) {
    if (torch->settings.rules.ties == TORCH_LOWEST_ADDRESS)
        return;
    rig_chunk_set_rank(chunk, torch->next_rank);
    torch->next_rank += torch->ranks_blocks ? 1 : chunk->bytes;
}

/* The hole's block becomes the mapped one, and swallows its free neighbours. */
rig_status torch_map(rig_allocator *torch, rig_chunk *hole, uint64_t bytes, rig_chunk **mapped) {
    uint64_t rank = rig_chunk_rank(hole);
    bool leaves_hole = bytes < hole->bytes;
    rig_status status = rig_range_map(&torch->heap, hole, 0, bytes, mapped);
    if (status != RIG_OK || !torch->ranks_blocks)
        return status;
    torch_set_rank(torch, *mapped, rank);
    if (leaves_hole)
        torch_set_rank(torch, (*mapped)->next, torch->next_rank++);
    return RIG_OK;
}

/* The free block becomes the hole, and the ends that stay mapped are new blocks. */
void torch_unmap(rig_allocator *torch, rig_chunk *chunk) {
    uint64_t rank = rig_chunk_rank(chunk);
    uint64_t start = chunk->address;
    uint64_t end = start + chunk->bytes;
    rig_chunk *hole = rig_range_unmap(&torch->heap, chunk);
    if (!hole || !torch->ranks_blocks)
        return;
    torch_set_rank(torch, hole, rank);
    if (hole->address > start)
        torch_set_rank(torch, hole->previous, torch->next_rank++);
    if (hole->address + hole->bytes < end)
        torch_set_rank(torch, hole->next, torch->next_rank++);
}
