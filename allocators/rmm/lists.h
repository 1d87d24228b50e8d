/* What RMM's resources share: the grain, and a list of free blocks for each stream. */
#ifndef ALLOCRIG_RMM_LISTS_H
#define ALLOCRIG_RMM_LISTS_H

#include "../parts/order.h"
#include "../parts/policy.h"

#define RMM_GRAIN_BYTES UINT64_C(256)

/* All zeroes has no lists. No flush returns their memory. */
typedef struct {
    rig_pool **by_stream; /* NULL for a stream that has none yet. */
    size_t count;
    rig_chunk *keys;   /* For rmm_lists_first_fit: an address tree, with streams for addresses. */
    rig_pool *changed; /* The lists whose keys may be too small. */
} rmm_lists;

void rmm_lists_clear(rmm_lists *lists);

/* Returns the stream's list, which it makes if need be; NULL if the host has no memory for it. */
rig_pool *rmm_lists_open(rmm_lists *lists, rig_stream stream);

/* Returns the stream's list, or NULL if it has none yet. */
RIG_HOT rig_pool *rmm_lists_find(const rmm_lists *lists, rig_stream stream) {
    return stream < lists->count ? lists->by_stream[stream] : NULL;
}

/* Must be told when a list's best-fit index gains a chunk, other than by a split. */
RIG_HOT void rmm_lists_note_gain(rmm_lists *lists, rig_pool *list) {
    if (RIG_LIKELY(list->listed))
        return;
    list->listed = true;
    list->next_listed = lists->changed;
    lists->changed = list;
}

/* Returns the lowest stream but `skipped` whose list has a chunk of `bytes`, or RIG_NO_STREAM. */
rig_stream rmm_lists_first_fit(rmm_lists *lists, uint64_t bytes, rig_stream skipped);

#endif
