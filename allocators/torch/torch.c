/* torch: a model of PyTorch's CUDA caching allocator, in each release from 2.1 on.
 *
 * Algorithm. Each stream has a pool for requests up to 1 MiB and one for the rest. A request takes
 * the best fit of its pool, and splits it if enough is left. Ties go by address or by age, as the
 * release has it (releases.c). A free merges with its neighbours inside the segment. Memory goes
 * back to the driver only on a flush or under pressure (growth.c).
 *
 * Source. c10/cuda/CUDACachingAllocator.cpp. `allocrig verify` checks the model, address by
 * address, against any snapshot.
 *
 * Worst case. A request takes an expected O(log n) in the free blocks. Waste has no bound: sizes
 * that only grow leave every earlier segment idle, and one small block pins a whole segment. */
#include "../parts/slots.h"
#include "state.h"

#include <stdlib.h>

/* For one of several paths, so that the others do not pay for its registers. */
#define APART static __attribute__((noinline))

static rig_status check(const rig_value *values, rig_message *why) {
    torch_settings settings;
    return torch_settings_read(&settings, values, why);
}

/* PyTorch's cap is a share of the device. One that is only imagined bounds nothing. */
static uint64_t cap_bytes(const torch_settings *settings, const rig_allocator_setup *setup) {
    uint64_t device_bytes = setup->target->device_bytes;
    uint64_t bytes = setup->limit_bytes;
    if (settings->memory_fraction < 1)
        return rig_min(bytes, (uint64_t)(settings->memory_fraction * (double)device_bytes));
    if (bytes == RIG_UNLIMITED || bytes < device_bytes ||
        setup->target->capacity_bytes > device_bytes)
        return bytes;
    return torch_has_quirk(settings, TORCH_WHOLE_DEVICE_IS_CAP) ? device_bytes : RIG_UNLIMITED;
}

static torch_path choose_path(const torch_settings *settings, bool measured) {
    if (settings->rules.ties == TORCH_OLDEST_BLOCK)
        return TORCH_GENERAL;
    bool plain = !measured && !settings->expandable && !settings->divided &&
                 settings->max_split_bytes == RIG_UNLIMITED;
    return plain ? TORCH_PLAIN : TORCH_INDEXED;
}

static rig_status create(const rig_allocator_setup *setup, rig_allocator **allocator,
                         rig_message *why) {
    torch_settings settings;
    rig_status status = torch_settings_read(&settings, setup->values, why);
    if (status == RIG_OK)
        status = rig_policy_create(setup, sizeof(rig_allocator), allocator);
    if (status != RIG_OK)
        return status;
    rig_allocator *torch = *allocator;
    torch->pending.target = setup->target;
    torch->settings = settings;
    torch->ranks_blocks = torch->pending.in_order = settings.rules.ties == TORCH_OLDEST_BLOCK;
    torch->limit_bytes = cap_bytes(&settings, setup);
    torch->path = choose_path(&settings, setup->measured);
    torch->on_miss = setup->on_miss;
    torch->context = setup->context;
    return RIG_OK;
}

static void destroy(rig_allocator *torch) {
    rig_pending_clear(&torch->pending, &torch->heap);
    rig_lane_table_clear(&torch->lanes);
    free(torch->lanes_by_stream);
    free(torch->elders);
    rig_policy_destroy(torch);
}

/* Returns NULL if the lane is new and the host has no memory for it. */
RIG_COLD torch_lane *torch_find_lane(rig_allocator *torch, const rig_origin *origin) {
    if (!RIG_SLOTS_REACH(torch->lanes_by_stream, torch->stream_count, origin->stream))
        return NULL;
    rig_lane_entry *entry = rig_lane_table_open(&torch->lanes, origin);
    if (!entry)
        return NULL;
    torch_lane *lane = entry->lane;
    if (!lane && (lane = entry->lane = calloc(1, sizeof *lane))) {
        lane->pool_id = origin->pool;
        lane->entry = entry;
        lane->small.kept = lane->large.kept = origin->pool != 0 && !entry->retired;
        lane->large.list = origin->pool ? TORCH_PRIVATE_LARGE : TORCH_DEFAULT_LARGE;
    }
    return torch->lanes_by_stream[origin->stream] = lane;
}

RIG_HOT torch_lane *lane_of(rig_allocator *torch, const rig_origin *origin) {
    torch_lane *lane =
        origin->stream < torch->stream_count ? torch->lanes_by_stream[origin->stream] : NULL;
    return RIG_LIKELY(lane && lane->pool_id == origin->pool) ? lane
                                                             : torch_find_lane(torch, origin);
}

static uint64_t bytes_with_room_to_grow(const rig_chunk *chunk) {
    return chunk->bytes + (rig_chunk_is(chunk->next, RIG_CHUNK_UNMAPPED) ? chunk->next->bytes : 0);
}

/* A block that can still grow counts as that much larger, so it is kept for last. */
static rig_chunk *spare_growable(const rig_pool *pool, rig_chunk *chunk) {
    while (rig_chunk_is(chunk->next, RIG_CHUNK_UNMAPPED)) {
        rig_chunk *next = rig_best_fit_after(&pool->index, chunk);
        if (!next || bytes_with_room_to_grow(next) >= bytes_with_room_to_grow(chunk))
            break;
        chunk = next;
    }
    return chunk;
}

RIG_HOT rig_chunk *search(const torch_settings *settings, const rig_pool *pool, uint64_t bytes) {
    rig_chunk *chunk = rig_best_fit_find(&pool->index, bytes);
    if (RIG_UNLIKELY(!chunk))
        return NULL;
    if (settings->expandable)
        chunk = spare_growable(pool, chunk);
    if (RIG_LIKELY(chunk->bytes < settings->max_split_bytes))
        return chunk;
    /* A block too large to split is kept for a request of nearly its size. */
    bool close = chunk->bytes - bytes < settings->max_rounding_bytes;
    return bytes >= settings->max_split_bytes && close ? chunk : NULL;
}

/* `general` is a constant. Without it, there is no loose chunk, no guide and no age of blocks. */
RIG_HOT rig_status serve(rig_allocator *torch, uint64_t requested_bytes, const rig_origin *origin,
                         rig_block *block, bool general) {
    if (RIG_UNLIKELY(requested_bytes == 0))
        return rig_grant_nothing(block);
    if (RIG_UNLIKELY(torch->pending.busy) && !torch_captures(torch, origin->pool))
        rig_pending_collect(&torch->pending, false, torch_reclaim, torch);
    torch_lane *lane = lane_of(torch, origin);
    if (RIG_UNLIKELY(!lane || !rig_heap_can_split(&torch->heap)))
        return RIG_NO_HOST_MEMORY;

    uint64_t bytes = torch_block_bytes(&torch->settings, requested_bytes);
    bool large = bytes > TORCH_SMALL_REQUEST_BYTES;
    rig_pool *pool = large ? &lane->large : &lane->small;
    torch->searches += pool->list == TORCH_DEFAULT_LARGE;
    if (general)
        torch_settle(pool);

    rig_chunk *chunk = search(&torch->settings, pool, bytes);
    if (RIG_LIKELY(chunk)) {
        if (general && torch->guide)
            chunk = torch_ask_guide(torch, chunk);
        rig_heap_take(&torch->heap, chunk);
    } else {
        rig_chunk *fresh = NULL;
        rig_status status = torch_grow(torch, pool, bytes, &fresh);
        if (status != RIG_OK)
            return status;
        chunk = fresh;
    }
    if (torch_splits(&torch->settings, bytes, chunk->bytes - bytes)) {
        rig_chunk *rest = rig_heap_cut_off(&torch->heap, chunk, bytes);
        if (general && torch->ranks_blocks) {
            rig_chunk_set_rank(rest, rig_chunk_rank(chunk));
            rig_chunk_set_rank(chunk, torch->next_rank++);
        }
        rig_heap_put(&torch->heap, rest);
    }
    *block = rig_chunk_block(chunk);
    return RIG_OK;
}

APART rig_status serve_in_general(rig_allocator *torch, uint64_t bytes, const rig_origin *origin,
                                  rig_block *block) {
    return serve(torch, bytes, origin, block, true);
}

APART rig_status serve_from_index(rig_allocator *torch, uint64_t bytes, const rig_origin *origin,
                                  rig_block *block) {
    return serve(torch, bytes, origin, block, false);
}

/* Serves a hit under plain settings. The chunk that a pool last cut off or freed is often the next
 * to be cut or merged, so it stays loose, outside the index, until another takes its place. */
APART rig_status serve_plainly(rig_allocator *torch, uint64_t requested_bytes,
                               const rig_origin *origin, rig_block *block) {
    torch_lane *lane =
        origin->stream < torch->stream_count ? torch->lanes_by_stream[origin->stream] : NULL;
    if (RIG_UNLIKELY(!lane || lane->pool_id != origin->pool || requested_bytes == 0 ||
                     torch->pending.busy || !torch->heap.spare))
        return serve_in_general(torch, requested_bytes, origin, block);
    uint64_t bytes = rig_align_up(requested_bytes, TORCH_MIN_BLOCK_BYTES);
    bool large = bytes > TORCH_SMALL_REQUEST_BYTES;
    rig_pool *pool = large ? &lane->large : &lane->small;
    rig_chunk *chunk = rig_best_fit_find(&pool->index, bytes);
    rig_chunk *loose = pool->loose;
    if (loose && loose->bytes >= bytes &&
        (!chunk || rig_chunk_precedes(loose, chunk->bytes, rig_chunk_rank(chunk)))) {
        chunk = loose;
        pool->loose = NULL;
    } else if (RIG_LIKELY(chunk)) {
        rig_best_fit_remove(&pool->index, chunk);
    } else {
        return serve_in_general(torch, requested_bytes, origin, block);
    }
    torch->searches += pool->list == TORCH_DEFAULT_LARGE;
    chunk->state = RIG_CHUNK_USED;
    if (chunk->bytes - bytes >= (large ? TORCH_SMALL_REQUEST_BYTES + 1 : TORCH_MIN_BLOCK_BYTES)) {
        torch_settle(pool);
        pool->loose = rig_heap_cut_off(&torch->heap, chunk, bytes);
        pool->loose->state = RIG_CHUNK_FREE;
    }
    *block = rig_chunk_block(chunk);
    return RIG_OK;
}

static rig_status allocate(rig_allocator *torch, uint64_t bytes, const rig_origin *origin,
                           rig_block *block) {
    if (torch->path == TORCH_PLAIN)
        return serve_plainly(torch, bytes, origin, block);
    return torch->path == TORCH_INDEXED ? serve_from_index(torch, bytes, origin, block)
                                        : serve_in_general(torch, bytes, origin, block);
}

static inline bool claim_maybe_loose(rig_heap *heap, rig_chunk *chunk, rig_chunk *neighbour) {
    (void)heap;
    rig_pool *pool = chunk->pool;
    if (neighbour == pool->loose)
        pool->loose = NULL;
    else
        rig_best_fit_remove(&pool->index, neighbour);
    return true;
}

APART void reclaim_plainly(rig_allocator *torch, rig_chunk *chunk) {
    rig_pool *pool = chunk->pool;
    torch_mark_unflushed(torch, pool);
    chunk = rig_heap_merge(&torch->heap, chunk, claim_maybe_loose);
    chunk->stamp = torch->searches;
    chunk->state = RIG_CHUNK_FREE;
    torch_settle(pool);
    pool->loose = chunk;
}

APART void reclaim_to_index(rig_allocator *torch, rig_chunk *chunk) {
    torch_mark_unflushed(torch, chunk->pool);
    rig_heap_free(&torch->heap, chunk)->stamp = torch->searches;
}

APART void reclaim_keeping_age(rig_allocator *torch, rig_chunk *chunk) {
    torch_mark_unflushed(torch, chunk->pool);
    uint64_t rank = rig_chunk_rank(chunk);
    chunk = rig_heap_merge(&torch->heap, chunk, rig_claim_any);
    rig_chunk_set_rank(chunk, rank);
    chunk->stamp = torch->searches;
    rig_heap_put(&torch->heap, chunk);
}

void torch_reclaim(rig_allocator *torch, rig_chunk *chunk) {
    if (torch->path == TORCH_PLAIN)
        reclaim_plainly(torch, chunk);
    else if (torch->ranks_blocks)
        reclaim_keeping_age(torch, chunk);
    else
        reclaim_to_index(torch, chunk);
}

static void free_block(rig_allocator *torch, const rig_block *block, const rig_origin *origin) {
    (void)origin;
    rig_chunk *chunk = block->handle;
    if (RIG_UNLIKELY(!chunk))
        return;
    if (RIG_UNLIKELY(chunk->uses))
        rig_pending_defer(&torch->pending, chunk);
    else
        torch_reclaim(torch, chunk);
}

static rig_status use_on_stream(rig_allocator *torch, const rig_block *block, rig_stream stream) {
    rig_chunk *chunk = block->handle;
    /* Its own stream's work is in order with any that reuses it. */
    if (!chunk || torch_lane_of_pool(chunk->pool)->entry->key.address == stream)
        return RIG_OK;
    return rig_pending_add_use(&torch->pending, chunk, stream);
}

static void retire_pool(rig_allocator *torch, uint32_t pool_id) {
    for (rig_lane_entry *entry = rig_lane_table_of_pool(&torch->lanes, pool_id); entry;
         entry = entry->older) {
        torch_lane *lane = entry->lane;
        if (!lane)
            continue;
        entry->retired = true;
        rig_heap_keep_pool(&torch->heap, &lane->small, false);
        rig_heap_keep_pool(&torch->heap, &lane->large, false);
        torch_mark_unflushed(torch, &lane->small);
        torch_mark_unflushed(torch, &lane->large);
    }
}

const rig_allocator_table rig_torch_allocator = {
    RIG_ALLOCATOR_HEADER,
    .name = "torch",
    .summary = "PyTorch's CUDA caching allocator; takes any PYTORCH_CUDA_ALLOC_CONF",
    .kind = RIG_KIND_VERIFIED_MODEL,
    .flags = RIG_APPLIES_LIMIT | RIG_FLUSH_RETURNS_ALL,
    .alignment_bytes = TORCH_MIN_BLOCK_BYTES,
    .options = torch_options,
    .create = create,
    .destroy = destroy,
    .allocate = allocate,
    .free = free_block,
    .check = check,
    .use_on_stream = use_on_stream,
    .flush = torch_flush,
    .retire_pool = retire_pool,
    .measure = rig_policy_measure,
    .walk = rig_policy_walk,
    .restore = torch_restore,
    .evict = torch_evict,
};
