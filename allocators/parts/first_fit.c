#include "first_fit.h"

#include "chunk.h"

#include <stdlib.h>

typedef struct rig_gap {
    uint64_t offset, bytes;
    uint64_t largest_bytes; /* In this subtree. */
    struct rig_gap *left, *right;
    uint32_t priority;
} rig_gap;

static uint64_t largest(const rig_gap *tree) {
    return tree ? tree->largest_bytes : 0;
}

static rig_gap *refresh(rig_gap *gap) {
    uint64_t left = largest(gap->left);
    uint64_t right = largest(gap->right);
    uint64_t below = left > right ? left : right;
    gap->largest_bytes = gap->bytes > below ? gap->bytes : below;
    return gap;
}

static rig_gap *join(rig_gap *lower, rig_gap *higher) {
    if (!lower || !higher)
        return lower ? lower : higher;
    if (lower->priority > higher->priority) {
        lower->right = join(lower->right, higher);
        return refresh(lower);
    }
    higher->left = join(lower, higher->left);
    return refresh(higher);
}

static void split(rig_gap *tree, uint64_t offset, rig_gap **lower, rig_gap **higher) {
    if (!tree) {
        *lower = *higher = NULL;
    } else if (tree->offset < offset) {
        split(tree->right, offset, &tree->right, higher);
        *lower = refresh(tree);
    } else {
        split(tree->left, offset, lower, &tree->left);
        *higher = refresh(tree);
    }
}

/* Gives `gap` a new extent that keeps its place in the order. With no bytes left, it goes. */
static rig_gap *reshape(rig_first_fit *gaps, rig_gap *tree, rig_gap *gap, uint64_t offset,
                        uint64_t bytes) {
    if (tree != gap) {
        rig_gap **side = gap->offset < tree->offset ? &tree->left : &tree->right;
        *side = reshape(gaps, *side, gap, offset, bytes);
        return refresh(tree);
    }
    if (bytes) {
        gap->offset = offset;
        gap->bytes = bytes;
        return refresh(gap);
    }
    rig_gap *rest = join(gap->left, gap->right);
    gap->left = NULL;
    gap->right = gaps->spare;
    gaps->spare = gap;
    return rest;
}

static bool insert(rig_first_fit *gaps, uint64_t offset, uint64_t bytes) {
    rig_gap *gap = gaps->spare;
    if (gap)
        gaps->spare = gap->right;
    else if (!(gap = malloc(sizeof *gap)))
        return false;
    *gap = (rig_gap){offset, bytes, bytes, NULL, NULL, rig_scatter(++gaps->nodes_made)};
    rig_gap *lower = NULL;
    rig_gap *higher = NULL;
    split(gaps->root, offset, &lower, &higher);
    gaps->root = join(join(lower, gap), higher);
    return true;
}

/* Finds the last gap that starts at or below `offset`, and the first above it. */
static void find_around(rig_gap *tree, uint64_t offset, rig_gap **below, rig_gap **above) {
    *below = *above = NULL;
    while (tree) {
        *(tree->offset <= offset ? below : above) = tree;
        tree = tree->offset <= offset ? tree->right : tree->left;
    }
}

bool rig_first_fit_give(rig_first_fit *gaps, uint64_t offset, uint64_t bytes) {
    rig_gap *below = NULL;
    rig_gap *above = NULL;
    find_around(gaps->root, offset, &below, &above);
    bool touches_below = below && below->offset + below->bytes == offset;
    if (above && above->offset == offset + bytes) {
        bytes += above->bytes;
        gaps->root = reshape(gaps, gaps->root, above, offset, touches_below ? 0 : bytes);
    } else if (!touches_below) {
        return insert(gaps, offset, bytes);
    }
    if (touches_below)
        gaps->root = reshape(gaps, gaps->root, below, below->offset, below->bytes + bytes);
    return true;
}

bool rig_first_fit_take(rig_first_fit *gaps, uint64_t bytes, uint64_t *offset) {
    rig_gap *gap = gaps->root;
    while (gap) {
        if (gap->left && gap->left->largest_bytes >= bytes) {
            gap = gap->left;
        } else if (gap->bytes >= bytes) {
            *offset = gap->offset;
            gaps->root = reshape(gaps, gaps->root, gap, gap->offset + bytes, gap->bytes - bytes);
            return true;
        } else {
            gap = gap->right;
        }
    }
    return false;
}

bool rig_first_fit_take_at(rig_first_fit *gaps, uint64_t offset, uint64_t bytes) {
    rig_gap *gap = NULL;
    rig_gap *above = NULL;
    find_around(gaps->root, offset, &gap, &above);
    if (!gap || bytes > gap->bytes || offset - gap->offset > gap->bytes - bytes)
        return false;
    uint64_t after_bytes = gap->offset + gap->bytes - (offset + bytes);
    if (after_bytes && !insert(gaps, offset + bytes, after_bytes))
        return false;
    gaps->root = reshape(gaps, gaps->root, gap, gap->offset, offset - gap->offset);
    return true;
}

uint64_t rig_first_fit_largest(const rig_first_fit *gaps) {
    return largest(gaps->root);
}

static void free_tree(rig_gap *tree) {
    for (rig_gap *right; tree; tree = right) {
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
