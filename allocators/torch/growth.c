/* What `torch` does when its cache misses: ask the driver, and make room if that is refused. */
#include "../parts/idle.h"
#include "../parts/ranges.h"
#include "state.h"

#include <stdlib.h>

/* A simulated device can be any size, but mapping takes time by the page. */
#define LARGEST_PAGED_REQUEST_BYTES (8192 * RIG_GIB)

static uint64_t reserved_bytes(const rig_allocator *torch) {
    return rig_heap_usage(&torch->heap).reserved_bytes;
}

rig_status torch_add_region(rig_allocator *torch, rig_pool *pool, uint64_t bytes,
                            rig_chunk **chunk) {
    rig_status status = rig_heap_grow(&torch->heap, pool, bytes, 0, chunk);
    if (status == RIG_OK)
        torch_rank_segment(torch, *chunk);
    return status;
}

static uint64_t page_bytes(const rig_allocator *torch, bool small) {
    return small ? TORCH_SMALL_SEGMENT_BYTES : torch->settings.large_segment_bytes;
}

static uint64_t range_bytes(const rig_allocator *torch, bool small) {
    return torch_range_bytes(&torch->settings, torch->heap.target->device_bytes,
                             page_bytes(torch, small));
}

rig_status torch_add_range(rig_allocator *torch, rig_pool *pool, bool small, rig_chunk **hole) {
    rig_status status = rig_range_add(&torch->heap, pool, range_bytes(torch, small),
                                      page_bytes(torch, small), hole);
    if (status == RIG_OK)
        torch_rank_segment(torch, *hole);
    return status;
}

/* PyTorch gives back the pages of a mapping that fails part way, and never counts them as reserved.
 * The target would, so they are not asked for. */
static bool has_room(const rig_allocator *torch, uint64_t bytes) {
    rig_target_usage usage = rig_heap_usage(&torch->heap);
    return usage.reserved_bytes + usage.outside_bytes + bytes <= torch->heap.target->capacity_bytes;
}

static rig_status expand(rig_allocator *torch, rig_pool *pool, uint64_t bytes, rig_chunk **result) {
    bool small = bytes <= TORCH_SMALL_REQUEST_BYTES;
    if (bytes > torch->heap.target->device_bytes || bytes > LARGEST_PAGED_REQUEST_BYTES ||
        bytes > range_bytes(torch, small))
        return RIG_OUT_OF_MEMORY;
    torch_mark_unflushed(torch, pool); /* A failure halfway leaves pages mapped. */
    rig_idle_review(pool);
    rig_chunk *chunk = NULL;
    rig_status status = rig_holes_find_room(&torch->heap, &pool->unmapped, bytes, &chunk);
    if (status == RIG_OK && !chunk)
        status = torch_add_range(torch, pool, small, &chunk);
    while (status == RIG_OK && (chunk->state != RIG_CHUNK_FREE || chunk->bytes < bytes)) {
        bool started = chunk->state == RIG_CHUNK_FREE;
        rig_chunk *hole = started ? chunk->next : chunk;
        uint64_t wanted_bytes =
            rig_round_up(bytes - (started ? chunk->bytes : 0), hole->segment->page_bytes);
        wanted_bytes = wanted_bytes < hole->bytes ? wanted_bytes : hole->bytes;
        status = has_room(torch, wanted_bytes) ? torch_map(torch, hole, wanted_bytes, &chunk)
                                               : RIG_OUT_OF_MEMORY;
    }
    if (status == RIG_OK) {
        rig_heap_take(&torch->heap, chunk);
        *result = chunk;
    }
    return status;
}

static bool expands(const rig_allocator *torch, const rig_pool *pool) {
    return torch->settings.expandable &&
           !(torch_lane_of_pool(pool)->pool_id &&
             torch_has_quirk(&torch->settings, TORCH_POOLS_DO_NOT_EXPAND));
}

/* throw_on_cudamalloc_oom. A cap is tested first, and its refusal leads to the usual retries. */
static bool is_rejected(const rig_allocator *torch, uint64_t bytes) {
    const rig_target *target = torch->heap.target;
    if (!torch->settings.rejects || target->capacity_bytes > target->device_bytes)
        return false;
    uint64_t total_bytes = reserved_bytes(torch) + torch_segment_bytes(&torch->settings, bytes);
    return total_bytes <= torch->limit_bytes && total_bytes > target->device_bytes;
}

static rig_status ask_driver(rig_allocator *torch, rig_pool *pool, uint64_t bytes,
                             rig_chunk **chunk) {
    /* The cap is tested with the size of a region even where pages will be mapped. */
    uint64_t segment_bytes = torch_segment_bytes(&torch->settings, bytes);
    if (reserved_bytes(torch) + segment_bytes > torch->limit_bytes)
        return RIG_OUT_OF_MEMORY;
    return expands(torch, pool) ? expand(torch, pool, bytes, chunk)
                                : torch_add_region(torch, pool, segment_bytes, chunk);
}

typedef struct {
    uint64_t count, total_age;
} idle_tally;

/* Releases the pool's idle regions from `min_age` up, and tallies the rest. */
static void release_old_regions(rig_allocator *torch, rig_pool *pool, double min_age,
                                idle_tally *tally) {
    torch_settle(pool);
    for (rig_chunk *chunk = rig_idle_first(pool, 0), *next; chunk; chunk = next) {
        next = rig_idle_after(pool, chunk);
        if (!rig_chunk_fills_region(chunk))
            continue;
        uint64_t age = torch->searches - chunk->stamp;
        if ((double)age >= min_age) {
            rig_heap_release(&torch->heap, chunk);
        } else {
            tally->count++;
            tally->total_age += age;
        }
    }
}

/* The same for all default large pools. One with nothing left to release leaves the list. */
static idle_tally release_older_than(rig_allocator *torch, double min_age) {
    idle_tally tally = {0};
    for (rig_pool **link = &torch->unflushed[TORCH_DEFAULT_LARGE], *pool; (pool = *link);) {
        release_old_regions(torch, pool, min_age, &tally);
        pool->listed = rig_idle_first(pool, 0) != NULL;
        if (pool->listed)
            link = &pool->next_listed;
        else
            *link = pool->next_listed;
    }
    return tally;
}

/* garbage_collection_threshold: the older half goes, again and again, until enough has gone. */
static void collect(rig_allocator *torch) {
    double share = torch->settings.collect_threshold;
    if (share == 0 || torch->limit_bytes == RIG_UNLIMITED)
        return;
    uint64_t threshold_bytes = (uint64_t)(share * (double)torch->limit_bytes);
    if (reserved_bytes(torch) <= threshold_bytes)
        return;
    idle_tally idle = release_older_than(torch, (double)torch->searches + 1);
    while (idle.count && reserved_bytes(torch) > threshold_bytes)
        idle = release_older_than(torch, (double)idle.total_age / (double)idle.count);
}

/* max_split_size_mb: gives up unsplit blocks of this pool. Returns whether enough went. */
static bool release_oversize(rig_allocator *torch, rig_pool *pool, uint64_t bytes) {
    uint64_t oversize_bytes = torch->settings.max_split_bytes;
    if (oversize_bytes == RIG_UNLIMITED || expands(torch, pool))
        return false;
    torch_settle(pool);
    uint64_t wanted_bytes = bytes > oversize_bytes ? bytes : oversize_bytes;
    rig_chunk *chunk = rig_best_fit_find(&pool->index, wanted_bytes);
    for (uint64_t released_bytes = 0; released_bytes < wanted_bytes; chunk = NULL) {
        if (!chunk)
            chunk = rig_best_fit_largest(&pool->index);
        if (!chunk || chunk->bytes < oversize_bytes || !rig_chunk_fills_region(chunk))
            return false;
        released_bytes += chunk->bytes;
        rig_heap_release(&torch->heap, chunk);
    }
    return true;
}

static void flush_pool(rig_allocator *torch, rig_pool *pool) {
    if (pool->kept)
        return;
    torch_settle(pool);
    /* The ends that an unmapping leaves are smaller than the chunk, so they sort behind us. */
    for (rig_chunk *chunk = rig_idle_first(pool, 0), *next; chunk; chunk = next) {
        next = rig_idle_after(pool, chunk);
        if (chunk->segment->page_bytes)
            torch_unmap(torch, chunk);
        else
            rig_heap_release(&torch->heap, chunk);
    }
}

/* A lane's record is large, and a program may go through thousands of graphs. */
static void drop_if_spent(rig_allocator *torch, torch_lane *lane) {
    if (!lane->entry->retired || lane->small.listed || lane->large.listed ||
        lane->small.segment_count || lane->large.segment_count)
        return;
    torch_lane **last_used = &torch->lanes_by_stream[lane->entry->key.address];
    if (*last_used == lane)
        *last_used = NULL;
    lane->entry->lane = NULL;
    free(lane);
}

/* `serving` is NULL, or the lane of the request in hand, which must stay. */
static void flush_pools(rig_allocator *torch, const torch_lane *serving) {
    rig_pending_collect(&torch->pending, true, torch_reclaim, torch);
    if (torch->settings.expandable)
        torch->heap.target->synchronize(torch->heap.target);
    for (rig_pool **list = torch->unflushed; list < torch->unflushed + TORCH_LISTS; list++) {
        for (rig_pool *pool; (pool = *list);) {
            *list = pool->next_listed;
            pool->listed = false;
            flush_pool(torch, pool);
            if (torch_lane_of_pool(pool) != serving)
                drop_if_spent(torch, torch_lane_of_pool(pool));
        }
    }
}

void torch_flush(rig_allocator *torch) {
    flush_pools(torch, NULL);
}

rig_status torch_grow(rig_allocator *torch, rig_pool *pool, uint64_t bytes, rig_chunk **chunk) {
    rig_status status = torch->on_miss ? torch->on_miss(torch->context) : RIG_OK;
    if (status != RIG_OK)
        return status;
    collect(torch);
    if (is_rejected(torch, bytes))
        return RIG_OUT_OF_MEMORY;
    status = ask_driver(torch, pool, bytes, chunk);
    if (status == RIG_OUT_OF_MEMORY && release_oversize(torch, pool, bytes))
        status = ask_driver(torch, pool, bytes, chunk);
    if (status == RIG_OUT_OF_MEMORY && !torch_captures(torch, torch_lane_of_pool(pool)->pool_id)) {
        /* PyTorch does not search the pool again, though the wait may have freed a fit. */
        torch->heap.retries++;
        flush_pools(torch, torch_lane_of_pool(pool));
        status = ask_driver(torch, pool, bytes, chunk);
    }
    if (status == RIG_OK && !rig_heap_can_split(&torch->heap)) {
        torch_reclaim(torch, *chunk);
        return RIG_NO_HOST_MEMORY;
    }
    return status;
}
