/* What `torch` does when its cache misses: ask the driver, and make room if that is refused. */
#include "../parts/ranges.h"
#include "state.h"

/* A simulated device can be any size, but mapping takes time by the page. */
#define LARGEST_PAGED_REQUEST_BYTES (8192 * RIG_GIB)

static uint64_t reserved_bytes(const rig_allocator *torch) {
    return rig_heap_usage(&torch->heap).reserved_bytes;
}

rig_status torch_add_range(rig_allocator *torch, rig_pool *pool, bool small, rig_chunk **hole) {
    uint64_t page_bytes = small ? TORCH_SMALL_SEGMENT_BYTES : torch->settings.large_segment_bytes;
    uint64_t device_bytes = torch->heap.target->device_bytes;
    return rig_range_add(&torch->heap, pool,
                         rig_round_up(device_bytes + device_bytes / 8, page_bytes), page_bytes,
                         hole);
}

/* Returns the first chunk of the lowest run of free and unmapped chunks that holds `bytes`. */
static rig_chunk *find_room(const rig_pool *pool, uint64_t bytes) {
    for (rig_chunk *hole = pool->unmapped; hole; hole = hole->right) {
        rig_chunk *first = rig_chunk_is(hole->previous, RIG_CHUNK_FREE) ? hole->previous : hole;
        uint64_t room_bytes = 0;
        for (const rig_chunk *chunk = first;
             rig_chunk_is(chunk, RIG_CHUNK_FREE) || rig_chunk_is(chunk, RIG_CHUNK_UNMAPPED);
             chunk = chunk->next) {
            room_bytes += chunk->bytes;
            if (room_bytes >= bytes)
                return first;
        }
    }
    return NULL;
}

/* PyTorch gives back the pages of a mapping that fails part way, and never counts them as reserved.
 * The target would, so they are not asked for. */
static bool has_room(const rig_allocator *torch, uint64_t bytes) {
    rig_target_usage usage = rig_heap_usage(&torch->heap);
    uint64_t capacity_bytes = torch->heap.target->capacity_bytes;
    return !capacity_bytes || usage.reserved_bytes + usage.outside_bytes + bytes <= capacity_bytes;
}

static rig_status expand(rig_allocator *torch, rig_pool *pool, uint64_t bytes, rig_chunk **result) {
    if (bytes > torch->heap.target->device_bytes || bytes > LARGEST_PAGED_REQUEST_BYTES)
        return RIG_OUT_OF_MEMORY;
    rig_status status = RIG_OK;
    torch_mark_unflushed(torch, pool); /* A failure halfway leaves pages mapped. */
    rig_chunk *chunk = find_room(pool, bytes);
    if (!chunk)
        status = torch_add_range(torch, pool, bytes <= TORCH_SMALL_REQUEST_BYTES, &chunk);
    while (status == RIG_OK && (chunk->state != RIG_CHUNK_FREE || chunk->bytes < bytes)) {
        bool started = chunk->state == RIG_CHUNK_FREE;
        rig_chunk *hole = started ? chunk->next : chunk;
        uint64_t wanted_bytes =
            rig_round_up(bytes - (started ? chunk->bytes : 0), hole->segment->page_bytes);
        wanted_bytes = wanted_bytes < hole->bytes ? wanted_bytes : hole->bytes;
        status = has_room(torch, wanted_bytes)
                     ? rig_range_map(&torch->heap, hole, 0, wanted_bytes, &chunk)
                     : RIG_OUT_OF_MEMORY;
    }
    if (status == RIG_OK) {
        rig_heap_take(&torch->heap, chunk);
        *result = chunk;
    }
    return status;
}

static rig_status ask_driver(rig_allocator *torch, rig_pool *pool, uint64_t bytes,
                             rig_chunk **chunk) {
    /* The cap is tested with the size of a region even where pages will be mapped. */
    uint64_t segment_bytes = torch_segment_bytes(&torch->settings, bytes);
    if (reserved_bytes(torch) + segment_bytes > torch->limit_bytes)
        return RIG_OUT_OF_MEMORY;
    return torch->settings.expandable ? expand(torch, pool, bytes, chunk)
                                      : rig_heap_grow(&torch->heap, pool, segment_bytes, 0, chunk);
}

typedef struct {
    uint64_t count, total_age;
} idle_tally;

/* Releases the idle regions of the default large pools from `min_age` up, and tallies the rest. */
static idle_tally release_older_than(rig_allocator *torch, double min_age) {
    idle_tally tally = {0};
    for (torch_lane *lane = torch->lanes; lane; lane = lane->next) {
        const rig_best_fit *index = &lane->large.index;
        rig_chunk *chunk = lane->pool_id == 0 ? rig_best_fit_find(index, 0) : NULL;
        for (rig_chunk *next; chunk; chunk = next) {
            next = rig_best_fit_after(index, chunk);
            if (!rig_chunk_fills_region(chunk))
                continue;
            uint64_t age = torch->searches - chunk->stamp;
            if ((double)age >= min_age) {
                rig_heap_release(&torch->heap, chunk);
            } else {
                tally.count++;
                tally.total_age += age;
            }
        }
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
    if (oversize_bytes == RIG_UNLIMITED || torch->settings.expandable || pool->kept)
        return false;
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
    if (torch->settings.expandable)
        rig_range_unmap_idle(&torch->heap, pool);
    rig_heap_release_idle(&torch->heap, pool);
}

void torch_flush(rig_allocator *torch) {
    rig_pending_collect(&torch->pending, true, torch_reclaim, torch);
    if (torch->settings.expandable)
        torch->heap.target->synchronize(torch->heap.target);
    for (; torch->unflushed; torch->unflushed = torch->unflushed->next_listed) {
        torch->unflushed->listed = false;
        flush_pool(torch, torch->unflushed);
    }
}

rig_status torch_grow(rig_allocator *torch, rig_pool *pool, uint64_t bytes, rig_chunk **chunk) {
    rig_status status = torch->on_miss ? torch->on_miss(torch->context) : RIG_OK;
    if (status != RIG_OK)
        return status;
    collect(torch);
    status = ask_driver(torch, pool, bytes, chunk);
    if (status == RIG_OUT_OF_MEMORY && release_oversize(torch, pool, bytes))
        status = ask_driver(torch, pool, bytes, chunk);
    if (status == RIG_OUT_OF_MEMORY) {
        /* PyTorch does not search the pool again, though the wait may have freed a fit. */
        torch->heap.retries++;
        torch_flush(torch);
        status = ask_driver(torch, pool, bytes, chunk);
    }
    if (status == RIG_OK && !rig_heap_can_split(&torch->heap)) {
        torch_reclaim(torch, *chunk);
        return RIG_NO_HOST_MEMORY;
    }
    return status;
}
