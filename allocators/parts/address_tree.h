/* Chunks in order of address, searched for the lowest one that is large enough: first fit.
 *
 * A treap in which each node knows the largest chunk below it. Every call takes an expected
 * O(log n). A tree is a pointer to its root, and NULL is an empty one. */
#ifndef ALLOCRIG_PARTS_ADDRESS_TREE_H
#define ALLOCRIG_PARTS_ADDRESS_TREE_H

#include "chunk.h"

#include <stddef.h>

void rig_address_tree_insert(rig_chunk **root, rig_chunk *chunk);
void rig_address_tree_remove(rig_chunk **root, rig_chunk *chunk);
/* Puts `heir` in the chunk's place in the order. If their sizes differ, it has been resized. */
void rig_address_tree_replace(rig_chunk **root, rig_chunk *chunk, rig_chunk *heir);
/* Call it after changing a chunk's extent in a way that keeps its place in the order. */
void rig_address_tree_resized(rig_chunk *chunk);

/* The last chunk that starts at or below an address, and the first above it. Either may be NULL. */
typedef struct {
    rig_chunk *below, *above;
} rig_neighbours;

static inline rig_neighbours rig_address_tree_around(rig_chunk *root, uint64_t address) {
    rig_neighbours found = {0};
    while (root) {
        *(root->address <= address ? &found.below : &found.above) = root;
        root = root->address <= address ? root->right : root->left;
    }
    return found;
}

static inline uint64_t rig_address_tree_largest(const rig_chunk *root) {
    return root ? root->largest_bytes : 0;
}

/* Returns the lowest chunk of at least `bytes`, in a tree that is known to have one. */
RIG_HOT rig_chunk *rig_address_tree_lowest(rig_chunk *root, uint64_t bytes) {
    for (rig_chunk *node = root;;) {
        if (node->left && node->left->largest_bytes >= bytes)
            node = node->left;
        else if (node->bytes >= bytes)
            return node;
        else
            node = node->right;
    }
}

/* The same for any tree. Returns NULL if it has none. */
RIG_HOT rig_chunk *rig_address_tree_find(rig_chunk *root, uint64_t bytes) {
    return root && root->largest_bytes >= bytes ? rig_address_tree_lowest(root, bytes) : NULL;
}

#endif
