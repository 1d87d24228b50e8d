#include "address_tree.h"

static uint64_t largest_from(const rig_chunk *node) {
    uint64_t left = rig_address_tree_largest(node->left);
    uint64_t right = rig_address_tree_largest(node->right);
    uint64_t below = left > right ? left : right;
    return node->bytes > below ? node->bytes : below;
}

void rig_address_tree_resized(rig_chunk *chunk) {
    for (; chunk; chunk = chunk->parent) {
        uint64_t largest_bytes = largest_from(chunk);
        if (largest_bytes == chunk->largest_bytes)
            break;
        chunk->largest_bytes = largest_bytes;
    }
}

/* Hangs `heir`, which may be NULL, where `node` hangs. */
RIG_HOT void rehang(rig_chunk **root, const rig_chunk *node, rig_chunk *heir) {
    rig_chunk *parent = node->parent;
    *(!parent ? root : parent->left == node ? &parent->left : &parent->right) = heir;
    if (heir)
        heir->parent = parent;
}

/* Makes a node the parent of its parent. */
RIG_HOT void rotate_up(rig_chunk **root, rig_chunk *node) {
    rig_chunk *parent = node->parent;
    bool from_left = parent->left == node;
    rig_chunk **inner = from_left ? &node->right : &node->left;
    rehang(root, parent, node);
    *(from_left ? &parent->left : &parent->right) = *inner;
    if (*inner)
        (*inner)->parent = parent;
    *inner = parent;
    parent->parent = node;
    node->largest_bytes = parent->largest_bytes;
    parent->largest_bytes = largest_from(parent);
}

void rig_address_tree_insert(rig_chunk **root, rig_chunk *chunk) {
    uint64_t bytes = chunk->bytes;
    rig_chunk *parent = NULL;
    rig_chunk **link = root;
    while (*link) {
        parent = *link;
        parent->largest_bytes = parent->largest_bytes > bytes ? parent->largest_bytes : bytes;
        link = chunk->address < parent->address ? &parent->left : &parent->right;
    }
    *link = chunk;
    chunk->parent = parent;
    chunk->left = chunk->right = NULL;
    chunk->largest_bytes = bytes;
    while (chunk->parent && chunk->parent->priority < chunk->priority)
        rotate_up(root, chunk);
}

void rig_address_tree_replace(rig_chunk **root, rig_chunk *chunk, rig_chunk *heir) {
    rehang(root, chunk, heir);
    heir->left = chunk->left;
    heir->right = chunk->right;
    if (heir->left)
        heir->left->parent = heir;
    if (heir->right)
        heir->right->parent = heir;
    heir->largest_bytes = chunk->largest_bytes;
    uint32_t priority = heir->priority;
    heir->priority = chunk->priority;
    chunk->priority = priority;
}

void rig_address_tree_remove(rig_chunk **root, rig_chunk *chunk) {
    while (chunk->left && chunk->right)
        rotate_up(root,
                  chunk->left->priority > chunk->right->priority ? chunk->left : chunk->right);
    rehang(root, chunk, chunk->left ? chunk->left : chunk->right);
    rig_address_tree_resized(chunk->parent);
}
