/* mps: a model of PyTorch's allocator for Apple GPUs, in both of its designs.
 *
 * Algorithm. Buffers live in Metal heaps of 8 MiB, 32 MiB or 1 GiB, or in one of their own size. A
 * pool serves the requests up to 1 MiB and another the rest. Two watermarks, which count all Metal
 * memory of the process, decide when caches are trimmed and when a request fails. The classic
 * design caches whole buffers (classic.c); the placement design splits and merges (placement.c).
 * A trace does not say when the GPU is done with a buffer, so no freed buffer counts as busy.
 *
 * Source. aten/src/ATen/mps/MPSAllocator.mm: classic from 1.13 to 2.13, placement from 2.14. The
 * model is made from the source alone, and has never been checked against a Mac.
 *
 * Worst case. Classic: an expected O(log n), and a buffer up to 32 MiB larger than its request.
 * Placement: when no single free block fits, a search of the heaps that have changed. In both, one
 * buffer of 10 MiB pins a heap of 1 GiB. */
#include "../torch/releases.h"
#include "state.h"

#include <stdlib.h>

#define TINY_REQUEST_BYTES 8
#define BUCKETS_PER_DOUBLING 32

#define PLACEMENT_SINCE TORCH_RELEASE(2, 14)
#define THRESHOLD_SINCE TORCH_RELEASE(2, 16)

enum {
    RELEASE = TORCH_RELEASE_OPTION,
    DESIGN,
    HIGH_RATIO,
    LOW_RATIO,
    THRESHOLD,
    BUCKETS,
    PRIVATE_STORAGE
};

enum { CLASSIC, PLACEMENT };
static const char *const designs[] = {"classic", "placement", NULL};

static const rig_option options[] = {
    [RELEASE] = {"release", RIG_OPTION_TEXT, NULL,
                 "the PyTorch to follow (default: --torch, or the newest)"},
    [DESIGN] = {"design", RIG_OPTION_TEXT, "placement",
                "or classic, which is the default for releases before 2.14", .choices = designs},
    [HIGH_RATIO] = {"high_watermark_ratio", RIG_OPTION_RATIO, "1.7",
                    "fail above this multiple of the working set; 0 for never", 0, 2},
    [LOW_RATIO] = {"low_watermark_ratio", RIG_OPTION_RATIO, "1.4",
                   "trim the cache above this multiple of the working set; 0 for never", 0, 2},
    [THRESHOLD] = {"mps_large_alloc_threshold_mb", RIG_OPTION_COUNT, "0",
                   "from this size up, requests get heaps of their own size; 0 for never", 0, 1e12},
    [BUCKETS] = {"buckets", RIG_OPTION_FLAG, NULL,
                 "round large sizes to 32 steps per doubling (default: in placement only)"},
    [PRIVATE_STORAGE] = {"private_storage", RIG_OPTION_FLAG, "false",
                         "as in PyTorch 2.6, keep requests of up to 8 bytes in heaps of their own"},
    {0},
};

static unsigned release_of(const rig_value *values) {
    return values[RELEASE].given ? torch_release_parse(values[RELEASE].text) : TORCH_NEWEST;
}

static bool uses_placement(const rig_value *values) {
    return values[DESIGN].given ? values[DESIGN].choice == PLACEMENT
                                : release_of(values) >= PLACEMENT_SINCE;
}

static rig_status check(const rig_value *values, rig_message *why) {
    if (!release_of(values))
        return rig_refuse(why, "release takes a PyTorch version such as 2.4");
    if (values[THRESHOLD].number &&
        (release_of(values) < THRESHOLD_SINCE || !uses_placement(values)))
        return rig_refuse(why, "mps_large_alloc_threshold_mb needs PyTorch 2.16 or later, and its "
                               "placement design");
    if (values[HIGH_RATIO].ratio > 0 && values[LOW_RATIO].ratio > values[HIGH_RATIO].ratio)
        return rig_refuse(why, "low_watermark_ratio (1.4 by default) must not be above "
                               "high_watermark_ratio");
    return RIG_OK;
}

/* A target that recommends no working set is taken to recommend all of its memory. */
static uint64_t watermark_bytes(const rig_target *target, double ratio) {
    bool recommends = target->working_set_bytes != RIG_UNLIMITED;
    uint64_t bytes = recommends ? target->working_set_bytes : target->device_bytes;
    return ratio > 0 ? (uint64_t)(ratio * (double)rig_min(bytes, RIG_MAX_BYTES)) : RIG_UNLIMITED;
}

static rig_status create(const rig_allocator_setup *setup, rig_allocator **allocator,
                         rig_message *why) {
    (void)why;
    rig_status status = rig_policy_create(setup, sizeof **allocator, allocator);
    if (status != RIG_OK)
        return status;
    rig_allocator *mps = *allocator;
    const rig_value *values = setup->values;
    bool placement = uses_placement(values);
    mps->design = placement ? &mps_placement : &mps_classic;
    mps->buckets = values[BUCKETS].given ? values[BUCKETS].flag : placement;
    mps->tiny_request_bytes = values[PRIVATE_STORAGE].flag ? TINY_REQUEST_BYTES : 0;
    mps->high_bytes = watermark_bytes(setup->target, values[HIGH_RATIO].ratio);
    mps->low_bytes = watermark_bytes(setup->target, values[LOW_RATIO].ratio);
    mps->threshold_bytes =
        values[THRESHOLD].number ? values[THRESHOLD].number * RIG_MIB : RIG_UNLIMITED;
    mps->pools[MPS_LARGE].large = mps->pools[MPS_OVER_THRESHOLD].large = true;
    mps->pools[MPS_LARGE].twin = &mps->pools[MPS_OVER_THRESHOLD];
    mps->pools[MPS_OVER_THRESHOLD].twin = &mps->pools[MPS_LARGE];
    return RIG_OK;
}

/* Returns the size of the heap that would be made for a buffer, or 0 for one of its own size. */
static uint64_t shared_heap_bytes(const rig_allocator *mps, uint64_t bytes, bool pressure) {
    if (bytes <= MPS_SMALL_REQUEST_BYTES)
        return 8 * RIG_MIB;
    if (bytes >= mps->threshold_bytes)
        return 0;
    if (bytes < 10 * RIG_MIB)
        return 32 * RIG_MIB;
    return bytes < 512 * RIG_MIB && !pressure ? RIG_GIB : 0;
}

static uint64_t bucket_bytes(const rig_allocator *mps, uint64_t bytes) {
    uint64_t step = (UINT64_C(1) << rig_floor_log2(bytes)) / BUCKETS_PER_DOUBLING;
    uint64_t rounded = rig_align_up(bytes, rig_max(step, MPS_PAGE_BYTES));
    bool same_heap = shared_heap_bytes(mps, rounded, false) == shared_heap_bytes(mps, bytes, false);
    return same_heap && rounded < mps->heap.target->max_region_bytes ? rounded : bytes;
}

rig_status mps_add_heap(rig_allocator *mps, const mps_request *request, rig_chunk **chunk) {
    if (request->over_limit)
        return RIG_OUT_OF_MEMORY;
    mps_heap *home = calloc(1, sizeof *home);
    if (!home)
        return RIG_NO_HOST_MEMORY;
    uint64_t shared_bytes = shared_heap_bytes(mps, request->bytes, request->pressure);
    uint64_t bytes = shared_bytes ? shared_bytes : rig_align_up(request->bytes, 2 * RIG_MIB);
    rig_status status = rig_heap_grow(&mps->heap, &request->pool->bare, bytes, 0, chunk);
    if (status != RIG_OK) {
        free(home);
        return status;
    }
    home->segment = (*chunk)->segment;
    home->segment->notes = home;
    uint64_t serial = ++mps->serials;
    home->key =
        (rig_chunk){.address = serial, .priority = rig_scatter(serial), .segment = home->segment};
    home->pool = request->pool;
    home->dedicated = !shared_bytes;
    return RIG_OK;
}

void mps_release_heap(rig_allocator *mps, rig_chunk *chunk) {
    mps_set_idle(mps, mps_heap_of(chunk), false);
    rig_heap_release(&mps->heap, chunk);
}

static mps_request make_request(rig_allocator *mps, uint64_t requested_bytes) {
    uint64_t bytes = rig_align_up(requested_bytes, MPS_ALIGNMENT_BYTES);
    bool large = bytes > MPS_SMALL_REQUEST_BYTES;
    if (large && mps->buckets)
        bytes = bucket_bytes(mps, bytes);
    uint64_t device_bytes = mps_device_bytes(mps);
    bool tiny = requested_bytes <= mps->tiny_request_bytes;
    bool apart = large && bytes >= mps->threshold_bytes;
    return (mps_request){.pool = &mps->pools[MPS_SMALL + large + apart - tiny],
                         .bytes = bytes,
                         .pressure = large && device_bytes + RIG_MIB > mps->low_bytes,
                         .over_limit = device_bytes + bytes > mps->high_bytes};
}

static rig_status allocate(rig_allocator *mps, uint64_t bytes, const rig_origin *origin,
                           rig_block *block) {
    if (RIG_UNLIKELY(bytes == 0))
        return rig_grant_nothing(block);
    if (RIG_UNLIKELY(bytes >= mps->heap.target->max_region_bytes))
        return RIG_OUT_OF_MEMORY;
    mps_request request = make_request(mps, bytes);
    rig_chunk *chunk = NULL;
    rig_status status = mps->design->allocate(mps, &request, &chunk);
    if (RIG_UNLIKELY(status != RIG_OK))
        return status;
    mps_heap *home = mps_heap_of(chunk);
    home->used_bytes += chunk->bytes;
    mps_set_idle(mps, home, false);
    return rig_order_hand_out(&mps->heap, chunk, origin, block);
}

static void free_block(rig_allocator *mps, const rig_block *block, const rig_origin *origin) {
    (void)origin;
    rig_chunk *chunk = rig_order_take_back(&mps->heap, block);
    if (RIG_UNLIKELY(!chunk))
        return;
    mps_heap *home = mps_heap_of(chunk);
    home->used_bytes -= chunk->bytes;
    home->pool->free_bytes += chunk->bytes;
    mps_set_idle(mps, home, home->used_bytes == 0);
    mps->design->free(mps, chunk);
}

static void flush(rig_allocator *mps) {
    mps->design->flush(mps);
}

/* Free blocks stay unmerged, so what a flush can return is a matter of heaps, not of chunks. */
static void measure(rig_allocator *mps, rig_allocator_figures *figures) {
    rig_policy_measure(mps, figures);
    if (mps->heap.measured)
        figures->stranded_bytes = figures->free_bytes - mps->idle_bytes;
}

static uint64_t stranded_bytes(const rig_chunk *chunk) {
    return mps_heap_of(chunk)->idle ? 0 : chunk->bytes;
}

static void walk(rig_allocator *mps, rig_span_visitor *visit, void *context) {
    rig_heap_walk_with(&mps->heap, stranded_bytes, visit, context);
}

const rig_allocator_table rig_mps_allocator = {
    RIG_ALLOCATOR_HEADER,
    .name = "mps",
    .summary = "PyTorch's allocator for Apple GPUs: Metal heaps and two watermarks",
    .kind = RIG_KIND_UNVERIFIED_MODEL,
    .alignment_bytes = MPS_ALIGNMENT_BYTES,
    .options = options,
    .create = create,
    .destroy = rig_policy_destroy,
    .allocate = allocate,
    .free = free_block,
    .check = check,
    .flush = flush,
    .measure = measure,
    .walk = walk,
};
