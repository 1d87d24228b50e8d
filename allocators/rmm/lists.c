#include "lists.h"

#include "../parts/address_tree.h"
#include "../parts/slots.h"

#include <stdlib.h>

typedef struct {
    rig_pool list;
    rig_chunk key; /* Unless the list has changed, it has no chunk larger than this. */
} keyed_list;

void rmm_lists_clear(rmm_lists *lists) {
    for (size_t i = 0; i < lists->count; i++)
        free(lists->by_stream[i]);
    free(lists->by_stream);
    *lists = (rmm_lists){0};
}

rig_pool *rmm_lists_open(rmm_lists *lists, rig_stream stream) {
    if (!RIG_SLOTS_REACH(lists->by_stream, lists->count, stream))
        return NULL;
    keyed_list *made = lists->by_stream[stream] ? NULL : calloc(1, sizeof *made);
    if (made) {
        made->list.kept = true;
        made->key = (rig_chunk){.address = stream, .priority = rig_scatter(stream)};
        rig_address_tree_insert(&lists->keys, &made->key);
        lists->by_stream[stream] = &made->list;
    }
    return lists->by_stream[stream];
}

static void set_key(rig_pool *list, uint64_t bytes) {
    rig_chunk *key = &((keyed_list *)list)->key;
    key->bytes = bytes;
    rig_address_tree_resized(key);
}

rig_stream rmm_lists_first_fit(rmm_lists *lists, uint64_t bytes, rig_stream skipped) {
    for (; lists->changed; lists->changed = lists->changed->next_listed) {
        lists->changed->listed = false;
        set_key(lists->changed, RIG_UNLIMITED);
    }
    for (const rig_chunk *key; (key = rig_address_tree_find(lists->keys, bytes));) {
        rig_stream stream = (rig_stream)key->address;
        rig_pool *list = lists->by_stream[stream];
        const rig_chunk *largest = stream == skipped ? NULL : rig_best_fit_largest(&list->index);
        if (largest && largest->bytes >= bytes)
            return stream;
        set_key(list, largest ? largest->bytes : 0);
        if (stream == skipped)
            rmm_lists_note_gain(lists, list);
    }
    return RIG_NO_STREAM;
}
