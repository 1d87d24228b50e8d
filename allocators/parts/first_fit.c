#include "first_fit.h"

#include "address_tree.h"

#include <stdlib.h>

/* Gives `gap` a new extent that keeps its place in the order. With no bytes left, it goes. */
static void reshape(rig_first_fit *gaps, rig_chunk *gap, uint64_t offset, uint64_t bytes) {
    if (bytes) {
        gap->address = offset;
        gap->bytes = bytes;
        rig_address_tree_resized(gap);
        return;
    }
    rig_address_tree_remove(&gaps->root, gap);
    gap->left = NULL;
    gap->right = gaps->spare;
    gaps->spare = gap;
}

static bool insert(rig_first_fit *gaps, uint64_t offset, uint64_t bytes) {
    rig_chunk *gap = gaps->spare;
    if (gap)
        gaps->spare = gap->right;
    else if (!(gap = malloc(sizeof *gap)))
        return false;
    gap->address = offset;
    gap->bytes = bytes;
    gap->priority = rig_scatter(++gaps->nodes_made);
    rig_address_tree_insert(&gaps->root, gap);
    return true;
}

bool rig_first_fit_give(rig_first_fit *gaps, uint64_t offset, uint64_t bytes) {
    rig_neighbours around = rig_address_tree_around(gaps->root, offset);
    rig_chunk *below = around.below;
    rig_chunk *above = around.above;
    bool touches_below = below && below->address + below->bytes == offset;
    if (above && above->address == offset + bytes) {
        bytes += above->bytes;
        reshape(gaps, above, offset, touches_below ? 0 : bytes);
    } else if (!touches_below) {
        return insert(gaps, offset, bytes);
    }
    if (touches_below)
        reshape(gaps, below, below->address, below->bytes + bytes);
    return true;
}

bool rig_first_fit_take(rig_first_fit *gaps, uint64_t bytes, uint64_t *offset) {
    rig_chunk *gap = rig_address_tree_find(gaps->root, bytes);
    if (!gap)
        return false;
    *offset = gap->address;
    reshape(gaps, gap, gap->address + bytes, gap->bytes - bytes);
    return true;
}

bool rig_first_fit_take_at(rig_first_fit *gaps, uint64_t offset, uint64_t bytes) {
    rig_chunk *gap = rig_address_tree_around(gaps->root, offset).below;
    if (!gap || bytes > gap->bytes || offset - gap->address > gap->bytes - bytes)
        return false;
    uint64_t after_bytes = gap->address + gap->bytes - (offset + bytes);
    if (after_bytes && !insert(gaps, offset + bytes, after_bytes))
        return false;
    reshape(gaps, gap, gap->address, offset - gap->address);
    return true;
}

bool rig_first_fit_holds(const rig_first_fit *gaps, uint64_t offset) {
    const rig_chunk *below = rig_address_tree_around(gaps->root, offset).below;
    return below && offset - below->address < below->bytes;
}

uint64_t rig_first_fit_largest(const rig_first_fit *gaps) {
    return rig_address_tree_largest(gaps->root);
}

static void free_tree(rig_chunk *tree) {
    for (rig_chunk *right; tree; tree = right) {
        right = tree->right;
        free_tree(tree->left);
        free(tree);
    }
}

void rig_first_fit_clear(rig_first_fit *gaps) {
    free_tree(gaps->root);
    free_tree(gaps->spare);
    *gaps = (rig_first_fit){0};
}
