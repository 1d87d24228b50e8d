/* The heap's steps for a policy that keeps its free chunks in address trees, for first fit.
 *
 * A split or a merge leaves the order of addresses as it is, so the new chunk takes the old one's
 * place in the tree, which costs far less than a removal and an insertion. */
#ifndef ALLOCRIG_PARTS_BY_ADDRESS_H
#define ALLOCRIG_PARTS_BY_ADDRESS_H

#include "address_tree.h"
#include "heap.h"

/* Frees a used chunk into the tree, or settles the result of a merge that used
 * rig_by_address_claim. */
RIG_HOT void rig_by_address_put(rig_heap *heap, rig_chunk **root, rig_chunk *chunk) {
    if (chunk->state == RIG_CHUNK_MERGING)
        rig_address_tree_resized(chunk);
    else
        rig_address_tree_insert(root, chunk);
    rig_heap_mark_free(heap, chunk);
}

/* Takes the low `bytes` of a free chunk, which may be all of it. Returns the free rest, or NULL.
 * Needs a spare record unless it takes all. */
RIG_HOT rig_chunk *rig_by_address_take(rig_heap *heap, rig_chunk **root, rig_chunk *chunk,
                                       uint64_t bytes) {
    rig_heap_mark_used(heap, chunk);
    if (chunk->bytes == bytes) {
        rig_address_tree_remove(root, chunk);
        return NULL;
    }
    rig_chunk *rest = rig_heap_cut(heap, chunk, bytes);
    rig_address_tree_replace(root, chunk, rest);
    rig_address_tree_resized(rest);
    rig_heap_mark_free(heap, rest);
    return rest;
}

/* The second half of a rig_claim. Whichever record survives the merge is left in the tree. */
RIG_HOT bool rig_by_address_claim(rig_heap *heap, rig_chunk **root, rig_chunk *chunk,
                                  rig_chunk *neighbour) {
    rig_chunk *lower = neighbour == chunk->next ? chunk : neighbour;
    rig_heap_mark_used(heap, neighbour);
    if (chunk->state == RIG_CHUNK_MERGING)
        rig_address_tree_remove(root, lower->next);
    else if (lower == chunk)
        rig_address_tree_replace(root, neighbour, chunk);
    lower->state = RIG_CHUNK_MERGING;
    return true;
}

#endif
