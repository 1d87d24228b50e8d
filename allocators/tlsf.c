/* tlsf: two-level segregated fit.
 *
 * Algorithm. Free chunks lie in lists by size, 32 for each power of two, and two bitmaps find the
 * first list whose chunks are all large enough. Unlike the paper's, the search first tries the
 * newest chunk of the request's own list, so that a size that is freed and asked for again gets the
 * same chunk. Splits are exact, and a free merges with its neighbours at once. The pool grows by a
 * share of its size. Streams are kept in order by parts/order.h.
 *
 * Source. M. Masmano, I. Ripoll, A. Crespo and J. Real, "TLSF: a new dynamic memory allocator for
 * real-time systems", ECRTS 2004. The books are kept outside the memory, so blocks have no header.
 *
 * Worst case. Constant time, growth aside. A search may overlook a chunk that is less than 1/32
 * larger than the request. As with any good fit, small blocks can pin a large region. */
#include "parts/good_fit.h"
#include "parts/order.h"
#include "parts/policy.h"

enum { MIN_GRAIN_BYTES = 16, MAX_GRAIN_BYTES = 512 };

enum { GRAIN, REGION, GROWTH };

static const rig_option options[] = {
    [GRAIN] = {"grain", RIG_OPTION_BYTES, "16", "sizes and addresses are multiples of this",
               MIN_GRAIN_BYTES, MAX_GRAIN_BYTES},
    [REGION] = {"region", RIG_OPTION_BYTES, "2MiB", "regions are multiples of this",
                MAX_GRAIN_BYTES, (double)RIG_MAX_BYTES},
    [GROWTH] = {"growth", RIG_OPTION_RATIO, "0.125",
                "a new region is at least this share of the pool", 0, 1},
    {0},
};

struct rig_allocator {
    rig_heap heap;
    uint64_t grain_bytes, region_bytes;
    double growth;
    rig_pool pool;
};

static rig_status check(const rig_value *values, rig_message *why) {
    if (!rig_is_power_of_two(values[GRAIN].number) || values[REGION].number % values[GRAIN].number)
        return rig_refuse(why, "grain must be a power of two, and region a multiple of it");
    return RIG_OK;
}

static rig_status create(const rig_allocator_setup *setup, rig_allocator **allocator,
                         rig_message *why) {
    (void)why;
    rig_status status = rig_policy_create(setup, sizeof **allocator, allocator);
    if (status == RIG_OK) {
        (*allocator)->grain_bytes = setup->values[GRAIN].number;
        (*allocator)->region_bytes = setup->values[REGION].number;
        (*allocator)->growth = setup->values[GROWTH].ratio;
    }
    return status;
}

static rig_status grow(rig_allocator *tlsf, uint64_t bytes, rig_chunk **chunk) {
    uint64_t share_bytes =
        (uint64_t)(tlsf->growth * (double)rig_heap_usage(&tlsf->heap).reserved_bytes);
    uint64_t wanted_bytes = rig_max(rig_good_fit_sure_bytes(bytes), share_bytes);
    return rig_good_fit_grow(&tlsf->heap, &tlsf->pool,
                             rig_round_up(wanted_bytes, tlsf->region_bytes), bytes, chunk);
}

/* Needs a spare record. */
RIG_HOT rig_status hand_out(rig_heap *heap, rig_chunk *chunk, uint64_t bytes,
                            const rig_origin *origin, rig_block *block) {
    if (chunk->bytes > bytes)
        rig_good_fit_put(heap, rig_heap_cut_off(heap, chunk, bytes));
    return rig_order_hand_out(heap, chunk, origin, block);
}

/* Serves any request, with growth and alignment. */
RIG_COLD static rig_status allocate_slowly(rig_allocator *tlsf, uint64_t bytes,
                                           const rig_origin *origin, rig_block *block) {
    if (bytes == 0)
        return rig_grant_nothing(block);
    rig_heap *heap = &tlsf->heap;
    if (!rig_heap_add_spares(heap, 3))
        return RIG_NO_HOST_MEMORY;
    uint64_t alignment = rig_max(origin->alignment_bytes, tlsf->grain_bytes);
    uint64_t padded_bytes = bytes + alignment - tlsf->grain_bytes;
    rig_chunk *chunk = rig_good_fit_find(&tlsf->pool, padded_bytes);
    if (chunk) {
        rig_heap_take(heap, chunk);
    } else {
        rig_status status = grow(tlsf, padded_bytes, &chunk);
        if (status != RIG_OK)
            return status;
    }
    if (rig_chunk_padding(chunk, alignment)) {
        chunk = rig_heap_cut(heap, chunk, rig_chunk_padding(chunk, alignment));
        rig_good_fit_put(heap, chunk->previous);
    }
    return hand_out(heap, chunk, bytes, origin, block);
}

static rig_status allocate(rig_allocator *tlsf, uint64_t requested_bytes, const rig_origin *origin,
                           rig_block *block) {
    uint64_t bytes = rig_align_up(requested_bytes, tlsf->grain_bytes);
    rig_chunk *chunk = rig_good_fit_find(&tlsf->pool, bytes);
    if (RIG_UNLIKELY(!chunk || !bytes || !tlsf->heap.spare ||
                     origin->alignment_bytes > tlsf->grain_bytes))
        return allocate_slowly(tlsf, bytes, origin, block);
    rig_heap_take(&tlsf->heap, chunk);
    return hand_out(&tlsf->heap, chunk, bytes, origin, block);
}

static void free_block(rig_allocator *tlsf, const rig_block *block, const rig_origin *origin) {
    (void)origin;
    rig_chunk *chunk = rig_order_take_back(&tlsf->heap, block);
    if (RIG_LIKELY(chunk))
        rig_good_fit_put(&tlsf->heap, rig_heap_merge(&tlsf->heap, chunk, rig_claim_any));
}

static void flush(rig_allocator *tlsf) {
    rig_good_fit_release_idle(&tlsf->heap, &tlsf->pool);
}

const rig_allocator_table rig_tlsf_allocator = {
    RIG_ALLOCATOR_HEADER,
    .name = "tlsf",
    .summary = "two-level segregated fit: a good fit in constant time",
    .kind = RIG_KIND_OWN,
    .flags = RIG_FLUSH_RETURNS_ALL | RIG_HONOURS_ALIGNMENT,
    .alignment_bytes = MIN_GRAIN_BYTES,
    .options = options,
    .create = create,
    .destroy = rig_policy_destroy,
    .allocate = allocate,
    .free = free_block,
    .check = check,
    .flush = flush,
    .measure = rig_policy_measure,
    .walk = rig_policy_walk,
};
