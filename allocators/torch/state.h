/* The state of the `torch` model, shared by its files. torch.c describes the algorithm. */
#ifndef ALLOCRIG_TORCH_STATE_H
#define ALLOCRIG_TORCH_STATE_H

#include "../parts/lane_table.h"
#include "../parts/pending.h"
#include "../parts/policy.h"
#include "recorded.h"
#include "settings.h"

/* The two pools of one stream, in the default pool or in a private one. */
typedef struct {
    uint32_t pool_id;
    rig_lane_entry *entry;
    rig_pool small, large;
} torch_lane;

/* See recorded.h. */
typedef struct {
    uint64_t first_rank;
    uint32_t number;
} torch_elder;

/* How requests are served. The paths differ only in speed, and in what they leave out. */
typedef enum {
    TORCH_PLAIN,   /* Plain settings, unmeasured. Only here may a pool have a loose chunk. */
    TORCH_INDEXED, /* Any settings. */
    TORCH_GENERAL, /* Also a guide, or ties by the age of blocks. */
} torch_path;

/* The `list` of a pool. Collection applies to the last kind alone. */
enum { TORCH_SMALL, TORCH_PRIVATE_LARGE, TORCH_DEFAULT_LARGE, TORCH_LISTS };

struct rig_allocator {
    rig_heap heap;
    torch_lane **lanes_by_stream; /* The one that each used last. */
    size_t stream_count;
    uint64_t searches; /* Of the default large pools. It is the clock that ages blocks. */
    torch_path path;
    bool ranks_blocks; /* Its ties go to TORCH_OLDEST_BLOCK. */
    uint64_t next_rank;
    const torch_guide *guide; /* May be NULL. */
    rig_pending pending;
    torch_settings settings;
    rig_lane_table lanes;
    rig_pool *unflushed[TORCH_LISTS]; /* The pools that may have gained idle memory. */
    uint64_t limit_bytes;
    rig_status (*on_miss)(void *context);
    void *context;
    rig_segment *restored_range; /* The range that `restore` last filled, ... */
    uint64_t restored_address;   /* ... and where the recording had it. */
    torch_elder *elders;         /* The oldest first. */
    size_t elder_count;
    uint64_t elder_ranks_end;
};

/* torch.c */
torch_lane *torch_find_lane(rig_allocator *torch, const rig_origin *origin);
void torch_reclaim(rig_allocator *torch, rig_chunk *chunk);

/* growth.c: finds new memory for a block that the pool could not serve, and returns it used. */
rig_status torch_grow(rig_allocator *torch, rig_pool *pool, uint64_t bytes, rig_chunk **chunk);
rig_status torch_add_region(rig_allocator *torch, rig_pool *pool, uint64_t bytes,
                            rig_chunk **chunk);
rig_status torch_add_range(rig_allocator *torch, rig_pool *pool, bool small, rig_chunk **hole);
void torch_flush(rig_allocator *torch);

/* ranks.c: keeps the chunks' ranks in the release's order of ties. */
/* For the one chunk of a new segment. */
void torch_rank_segment(rig_allocator *torch, rig_chunk *chunk);
/* As rig_range_map from the start of the hole, and rig_range_unmap. */
rig_status torch_map(rig_allocator *torch, rig_chunk *hole, uint64_t bytes, rig_chunk **mapped);
void torch_unmap(rig_allocator *torch, rig_chunk *chunk);
/* For a chunk in any state. */
void torch_set_rank(rig_allocator *torch, rig_chunk *chunk, uint64_t rank);

/* ties.c: returns the chunk that the guide knows to be the right one, or else `chosen`. */
rig_chunk *torch_ask_guide(rig_allocator *torch, rig_chunk *chosen);

/* follow.c */
rig_status torch_restore(rig_allocator *torch, const rig_saved_segment *segment,
                         const rig_saved_block *saved, size_t count, rig_block *blocks);
void torch_evict(rig_allocator *torch, uint64_t address, uint64_t bytes);

static inline torch_lane *torch_lane_of_pool(const rig_pool *pool) {
    size_t offset =
        pool->list == TORCH_SMALL ? offsetof(torch_lane, small) : offsetof(torch_lane, large);
    return (torch_lane *)((char *)pool - offset);
}

/* Says whether requests to this pool are treated as made under graph capture. */
static inline bool torch_captures(const rig_allocator *torch, uint32_t pool_id) {
    return pool_id && torch_has_quirk(&torch->settings, TORCH_POOLS_ARE_CAPTURES);
}

/* Puts the pool's loose chunk into its index. All but the plain paths of torch.c need that first.
 */
RIG_HOT void torch_settle(rig_pool *pool) {
    if (pool->loose)
        rig_best_fit_insert(&pool->index, pool->loose);
    pool->loose = NULL;
}

/* Spares a flush from visiting every stream. */
static inline void torch_mark_unflushed(rig_allocator *torch, rig_pool *pool) {
    if (RIG_LIKELY(pool->listed))
        return;
    pool->listed = true;
    pool->next_listed = torch->unflushed[pool->list];
    torch->unflushed[pool->list] = pool;
}

/* Says whether a block of `bytes` is cut off a chunk that would have `spare_bytes` left. */
static inline bool torch_splits(const torch_settings *settings, uint64_t bytes,
                                uint64_t spare_bytes) {
    if (bytes <= TORCH_SMALL_REQUEST_BYTES || settings->expandable)
        return spare_bytes >= TORCH_MIN_BLOCK_BYTES;
    return bytes < settings->max_split_bytes && spare_bytes > TORCH_SMALL_REQUEST_BYTES;
}

#endif
