/* Where `tight` finds pages, and how it moves them while the device is still at work.
 *
 * Queued work may use a freed block, and unmapping does not wait for it. So a page is mapped at its
 * new address at once, and stays mapped at the old one until a fence has passed there. Until then
 * the old addresses are vacated: neither free nor a hole. The host does not wait. */
#include "../parts/order.h"
#include "../parts/slots.h"
#include "state.h"

#include <math.h>

enum { MOST_DONORS_TRIED = 64 };
/* This many transfers earn one more page of slack. Their size does not count: slack cures moves
 * that recur, not moves that are large. */
enum { TRANSFERS_FOR_A_PAGE = 64 };

/* The bytes in whole pages that a free chunk can give. */
static uint64_t idle_bytes(const rig_chunk *chunk) {
    return chunk->bytes - rig_chunk_stranded_bytes(chunk);
}

/* The smallest free chunk gives first, so that the large ones stay whole for large requests. Those
 * of less than two pages may hold no whole one, so where there are many, it samples each size. */
static rig_chunk *smallest_donor(const rig_allocator *tight, const tight_lane *lane) {
    const rig_best_fit *index = &lane->pool.index;
    if (!lane->offered || lane->pool.kept)
        return NULL;
    for (uint64_t quarters = 4; quarters <= 8; quarters++) {
        rig_chunk *chunk = rig_best_fit_find(index, tight->page_bytes / 4 * quarters);
        for (int tried = 0; tried < MOST_DONORS_TRIED; tried++) {
            if (!chunk || idle_bytes(chunk))
                return chunk;
            chunk = rig_best_fit_after(index, chunk);
        }
    }
    return NULL;
}

/* A lane's own pages come first, as they tie it to no other stream. */
static rig_chunk *find_donor(rig_allocator *tight, const tight_lane *lane) {
    rig_chunk *donor = smallest_donor(tight, lane);
    while (!donor && tight->donors) {
        donor = smallest_donor(tight, tight->donors);
        if (!donor) {
            tight->donors->offered = false;
            tight->donors = tight->donors->next_donor;
        }
    }
    return donor;
}

static void unmap_old_addresses(rig_allocator *tight, rig_chunk *chunk) {
    rig_target *target = tight->heap.target;
    rig_page **pages = chunk->segment->pages + tight_position(chunk, 0);
    for (uint64_t offset = 0; offset < chunk->bytes; offset += tight->page_bytes, pages++) {
        target->unmap(target, chunk->address + offset, *pages);
        *pages = NULL;
    }
    rig_range_make_hole(&tight->heap, chunk);
}

void tight_unmap_vacated(rig_allocator *tight, bool wait) {
    rig_pending_collect(&tight->vacated, wait, unmap_old_addresses, tight);
}

void tight_drain(rig_allocator *tight) {
    tight->heap.target->synchronize(tight->heap.target);
    tight_unmap_vacated(tight, true);
}

static void vacate(rig_allocator *tight, rig_chunk *chunk) {
    if (rig_pending_add_use(&tight->vacated, chunk, tight_lane_of(chunk)->stream) == RIG_OK) {
        rig_pending_defer(&tight->vacated, chunk);
        chunk->state = RIG_CHUNK_VACATED;
    } else {
        tight->heap.target->synchronize(tight->heap.target);
        unmap_old_addresses(tight, chunk);
    }
}

/* Makes the taker's future work come after all that the giver has queued. */
static void order_lanes(rig_target *target, const tight_lane *giver, const tight_lane *taker) {
    if (giver->pool_id || taker->pool_id) {
        /* A graph can be launched on any stream. */
        target->synchronize(target);
    } else if (giver != taker) {
        rig_order_streams(target, giver->stream, taker->stream);
    }
}

/* The part of a hole that still lacks pages, by position in its range. */
typedef struct {
    const tight_lane *lane;
    rig_segment *range;
    size_t next, end;
} gap;

/* Moves idle pages from the top of a free chunk into the gap, until either runs out. */
static rig_status move_pages(rig_allocator *tight, rig_chunk *donor, gap *into) {
    if (!rig_heap_add_spares(&tight->heap, 2))
        return RIG_NO_HOST_MEMORY;
    rig_target *target = tight->heap.target;
    order_lanes(target, tight_lane_of(donor), into->lane);

    uint64_t page_bytes = tight->page_bytes;
    size_t top = tight_position(donor, donor->bytes);
    size_t bottom = top - idle_bytes(donor) / page_bytes;
    size_t lowest_moved = top;
    rig_status status = RIG_OK;
    while (lowest_moved > bottom && into->next < into->end) {
        rig_page *page = donor->segment->pages[lowest_moved - 1];
        status = target->map(target, into->range->address + into->next * page_bytes, page);
        if (status != RIG_OK)
            break;
        into->range->pages[into->next++] = page;
        lowest_moved--;
    }
    if (lowest_moved < top) {
        tight->transfers++;
        uint64_t offset = donor->segment->address + lowest_moved * page_bytes - donor->address;
        vacate(tight,
               rig_range_claim(&tight->heap, donor, offset, (top - lowest_moved) * page_bytes));
    }
    return status;
}

static rig_status add_page(rig_target *target, gap *into) {
    rig_status status = rig_range_add_page(target, into->range, into->next);
    into->next += status == RIG_OK;
    return status;
}

/* A little spare memory lets a program that repeats itself settle, and stop moving pages. None is
 * added for a request that sets a new peak, where it could only add to the waste. */
static bool slack_allows_a_page(const rig_allocator *tight, uint64_t request_bytes) {
    if (tight->used_bytes + request_bytes > tight->peak_used_bytes)
        return false;
    double peak_bytes = (double)tight->peak_used_bytes;
    uint64_t earned_bytes = tight->transfers / TRANSFERS_FOR_A_PAGE * tight->page_bytes;
    double slack_bytes =
        fmin(tight->slack * peak_bytes + (double)earned_bytes, tight->max_slack * peak_bytes);
    return (double)(rig_heap_usage(&tight->heap).reserved_bytes + tight->page_bytes) <=
           peak_bytes + slack_bytes;
}

/* Puts at least one page into the gap. */
static rig_status supply(rig_allocator *tight, gap *into, uint64_t request_bytes) {
    rig_target *target = tight->heap.target;
    rig_chunk *donor = find_donor(tight, into->lane);
    if (!donor)
        return add_page(target, into);
    if (slack_allows_a_page(tight, request_bytes) && add_page(target, into) == RIG_OK)
        return RIG_OK;
    return move_pages(tight, donor, into);
}

rig_status tight_back(rig_allocator *tight, rig_chunk *hole, uint64_t request_bytes) {
    rig_segment *range = hole->segment;
    size_t first = tight_position(hole, 0);
    gap into = {tight_lane_of(hole), range, first, tight_position(hole, hole->bytes)};
    if (!RIG_SLOTS_REACH(range->pages, range->page_capacity, into.end - 1))
        return RIG_NO_HOST_MEMORY;
    rig_status status = RIG_OK;
    while (status == RIG_OK && into.next < into.end)
        status = supply(tight, &into, request_bytes);
    if (status != RIG_OK) {
        tight_drain(tight);
        rig_range_remove_pages(tight->heap.target, range, first, into.next);
    }
    return status;
}
