#include "holes.h"

#include "address_tree.h"
#include "heap.h"

void rig_holes_add(rig_hole_index *holes, rig_chunk *hole) {
    hole->parent = hole->left = NULL;
    hole->right = holes->keyless;
    if (hole->right)
        hole->right->left = hole;
    holes->keyless = hole;
}

void rig_holes_remove(rig_heap *heap, rig_hole_index *holes, rig_chunk *hole) {
    if (hole->parent) {
        rig_address_tree_remove(&holes->keys, hole->parent);
        rig_heap_return_record(heap, hole->parent);
        return;
    }
    *(hole->left ? &hole->left->right : &holes->keyless) = hole->right;
    if (hole->right)
        hole->right->left = hole->left;
}

/* Does nothing unless the chunk is a hole with a key. */
static void guess_room(const rig_chunk *chunk, uint64_t bytes) {
    if (rig_chunk_is(chunk, RIG_CHUNK_UNMAPPED) && chunk->parent) {
        chunk->parent->bytes = bytes;
        rig_address_tree_resized(chunk->parent);
    }
}

void rig_holes_note_freed(const rig_chunk *chunk) {
    guess_room(chunk->previous, RIG_UNLIMITED);
    guess_room(chunk->next, RIG_UNLIMITED);
}

static bool add_keys(rig_heap *heap, rig_hole_index *holes) {
    while (holes->keyless) {
        if (!rig_heap_can_split(heap))
            return false;
        rig_chunk *hole = holes->keyless;
        rig_holes_remove(heap, holes, hole);
        rig_chunk *key = hole->parent = rig_heap_borrow_record(heap);
        key->address = hole->address;
        key->bytes = RIG_UNLIMITED;
        key->previous = hole;
        rig_address_tree_insert(&holes->keys, key);
    }
    return true;
}

static bool is_room(const rig_chunk *chunk) {
    return rig_chunk_is(chunk, RIG_CHUNK_FREE) || rig_chunk_is(chunk, RIG_CHUNK_UNMAPPED);
}

/* Says whether the run from `first` holds `bytes`. If not, its holes learn what it does hold. */
static bool try_run(const rig_chunk *first, uint64_t bytes) {
    uint64_t room_bytes = 0;
    for (const rig_chunk *chunk = first; is_room(chunk); chunk = chunk->next) {
        room_bytes += chunk->bytes;
        if (room_bytes >= bytes)
            return true;
    }
    for (const rig_chunk *chunk = first; is_room(chunk); chunk = chunk->next)
        guess_room(chunk, room_bytes);
    return false;
}

rig_status rig_holes_find_room(rig_heap *heap, rig_hole_index *holes, uint64_t bytes,
                               rig_chunk **first) {
    if (!add_keys(heap, holes))
        return RIG_NO_HOST_MEMORY;
    for (const rig_chunk *key; (key = rig_address_tree_find(holes->keys, bytes));) {
        for (*first = key->previous; is_room((*first)->previous);)
            *first = (*first)->previous;
        if (try_run(*first, bytes))
            return RIG_OK;
    }
    *first = NULL;
    return RIG_OK;
}
