/* rmm-binning: a model of RMM's binning resource, over its pool.
 *
 * Algorithm. There is a bin for each power of two from 256 KiB to 4 MiB, as in RMM's own replay
 * benchmark. A request takes one whole block of the smallest bin that holds it; larger requests go
 * to the pool (pool.c). A bin takes 128 blocks at a time from the pool, the first of them before it
 * is used, and never gives any back. Each stream has a queue of the bin's free blocks, and takes
 * from another stream's when its own is empty.
 *
 * Source. The binning and fixed-size resources in cpp/src/mr/detail of rapidsai/rmm, 26.06. The
 * model reproduces the peaks and the driver calls of the real one.
 *
 * Worst case. Constant time on a hit; a miss visits every stream. The bins hold 992 MiB from the
 * start, and a request for one byte takes 256 KiB. */
#include "../parts/slots.h"
#include "pool.h"

#include <stdlib.h>

enum { MAX_BINS = 33, BLOCKS_AT_A_TIME = 128 };

enum { SMALLEST_BIN = RMM_POOL_OPTION_COUNT, LARGEST_BIN };

static const rig_option options[] = {
    RMM_POOL_OPTIONS,
    [SMALLEST_BIN] = {"smallest_bin", RIG_OPTION_BYTES, "256KiB", "a power of two", RMM_GRAIN_BYTES,
                      RMM_GRAIN_BYTES << (MAX_BINS - 1)},
    [LARGEST_BIN] = {"largest_bin", RIG_OPTION_BYTES, "4MiB",
                     "a power of two; larger requests go to the pool", RMM_GRAIN_BYTES,
                     RMM_GRAIN_BYTES << (MAX_BINS - 1)},
    {0},
};

/* First in, first out, linked by `right`. */
typedef struct {
    rig_chunk *first, *last;
} queue;

typedef struct {
    uint64_t block_bytes;
    queue *by_stream;
    size_t stream_count;
} bin;

struct rig_allocator {
    rmm_pool upstream;
    unsigned smallest_log2;
    uint64_t largest_bytes;
    bin *unstocked, *end; /* The bins that have yet to take their first blocks. */
    bin bins[MAX_BINS];
    rig_pool binned; /* Tells the blocks of the bins from those of the pool's lists. */
};

static rig_status check(const rig_value *values, rig_message *why) {
    uint64_t smallest = values[SMALLEST_BIN].number;
    uint64_t largest = values[LARGEST_BIN].number;
    if (!rig_is_power_of_two(smallest) || !rig_is_power_of_two(largest) || smallest > largest)
        return rig_refuse(why, "smallest_bin and largest_bin must be powers of two, in that order");
    return rmm_pool_check(values, why);
}

static rig_status create(const rig_allocator_setup *setup, rig_allocator **allocator,
                         rig_message *why) {
    (void)why;
    rig_status status = rmm_pool_create(setup, sizeof **allocator, allocator);
    if (status != RIG_OK)
        return status;
    rig_allocator *binning = *allocator;
    uint64_t bytes = setup->values[SMALLEST_BIN].number;
    binning->smallest_log2 = rig_floor_log2(bytes);
    binning->largest_bytes = setup->values[LARGEST_BIN].number;
    binning->unstocked = binning->end = binning->bins;
    for (; bytes <= binning->largest_bytes; bytes *= 2)
        binning->end++->block_bytes = bytes;
    binning->binned.kept = true;
    return RIG_OK;
}

static void destroy(rig_allocator *binning) {
    for (bin *each = binning->bins; each < binning->end; each++)
        free(each->by_stream);
    rmm_pool_destroy(binning);
}

RIG_HOT bin *bin_for(rig_allocator *binning, uint64_t bytes) {
    return &binning->bins[rig_floor_log2((bytes - 1) >> binning->smallest_log2 << 1 | 1)];
}

static bool open_queue(bin *home, rig_stream stream) {
    return RIG_SLOTS_REACH(home->by_stream, home->stream_count, stream);
}

RIG_HOT void enqueue(rig_heap *heap, queue *line, rig_chunk *chunk) {
    chunk->right = NULL;
    *(line->first ? &line->last->right : &line->first) = chunk;
    line->last = chunk;
    rig_heap_mark_free(heap, chunk);
}

static rig_status stock(rig_allocator *binning, bin *home, rig_stream stream) {
    rig_heap *heap = &binning->upstream.heap;
    if (!open_queue(home, stream) || !rig_heap_add_spares(heap, BLOCKS_AT_A_TIME + 2))
        return RIG_NO_HOST_MEMORY;
    rig_block block;
    rig_status status = rmm_pool_allocate(binning, BLOCKS_AT_A_TIME * home->block_bytes,
                                          &(rig_origin){.stream = stream}, &block);
    if (status != RIG_OK)
        return status;
    for (rig_chunk *chunk = block.handle, *rest; chunk; chunk = rest) {
        chunk->pool = &binning->binned;
        rest =
            chunk->bytes > home->block_bytes ? rig_heap_cut(heap, chunk, home->block_bytes) : NULL;
        enqueue(heap, &home->by_stream[stream], chunk);
    }
    return RIG_OK;
}

/* RMM does this at construction. Here the first request does, so that a refusal is the result of
 * a replay like any other. */
RIG_COLD static rig_status stock_every_bin(rig_allocator *binning) {
    for (; binning->unstocked < binning->end; binning->unstocked++) {
        rig_status status = stock(binning, binning->unstocked, 0);
        if (status != RIG_OK)
            return status;
    }
    return RIG_OK;
}

/* Finds a queue with a block for a stream whose own has none. */
RIG_COLD static rig_status find_queue(rig_allocator *binning, bin *home, rig_stream stream,
                                      queue **line) {
    if (!open_queue(home, stream))
        return RIG_NO_HOST_MEMORY;
    for (rig_stream donor = 0; donor < home->stream_count; donor++) {
        *line = &home->by_stream[donor];
        if ((*line)->first) {
            rig_order_streams(binning->upstream.heap.target, donor, stream);
            return RIG_OK;
        }
    }
    *line = &home->by_stream[stream];
    return stock(binning, home, stream);
}

static rig_status allocate(rig_allocator *binning, uint64_t bytes, const rig_origin *origin,
                           rig_block *block) {
    if (RIG_UNLIKELY(bytes == 0))
        return rig_grant_nothing(block);
    rig_status status = binning->unstocked < binning->end ? stock_every_bin(binning) : RIG_OK;
    if (RIG_UNLIKELY(status != RIG_OK))
        return status;
    if (bytes > binning->largest_bytes)
        return rmm_pool_allocate(binning, bytes, origin, block);
    bin *home = bin_for(binning, bytes);
    queue *line = origin->stream < home->stream_count ? &home->by_stream[origin->stream] : NULL;
    while (RIG_UNLIKELY(!line || !line->first)) {
        status = find_queue(binning, home, origin->stream, &line);
        if (status != RIG_OK)
            return status;
    }
    rig_chunk *chunk = line->first;
    line->first = chunk->right;
    rig_heap_mark_used(&binning->upstream.heap, chunk);
    chunk->stream = origin->stream;
    *block = rig_chunk_block(chunk);
    return RIG_OK;
}

static void free_block(rig_allocator *binning, const rig_block *block, const rig_origin *origin) {
    rig_chunk *chunk = block->handle;
    if (!chunk || chunk->pool != &binning->binned) {
        rmm_pool_free(binning, block, origin);
        return;
    }
    bin *home = bin_for(binning, chunk->bytes);
    if (RIG_UNLIKELY(origin->stream != chunk->stream) && open_queue(home, origin->stream))
        rmm_change_stream(&binning->upstream.heap, chunk, origin->stream);
    enqueue(&binning->upstream.heap, &home->by_stream[chunk->stream], chunk);
}

const rig_allocator_table rig_rmm_binning_allocator = {
    RIG_ALLOCATOR_HEADER,
    .name = "rmm-binning",
    .summary = "RMM's bins of fixed-size blocks, over its pool",
    .kind = RIG_KIND_VERIFIED_MODEL,
    .flags = RIG_KEEPS_SPLITS,
    .alignment_bytes = RMM_GRAIN_BYTES,
    .options = options,
    .create = create,
    .destroy = destroy,
    .allocate = allocate,
    .free = free_block,
    .check = check,
    .measure = rig_policy_measure,
    .walk = rig_policy_walk,
};
