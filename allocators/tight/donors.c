/* Which idle pages `tight` moves. */
#include "state.h"

/* Of the free chunks of about one size, and of the pages in one chunk. */
enum { MOST_TRIED = 64 };

static tight_idle_pages pages_of(rig_chunk *chunk, size_t room) {
    rig_positions where = rig_chunk_whole_pages(chunk);
    for (int tried = 0; tried < MOST_TRIED && where.first < where.end; tried++) {
        size_t width = chunk->segment->mappings[where.end - 1].below + 1;
        if (width <= room)
            return (tight_idle_pages){chunk, where};
        where.end -= width;
    }
    return (tight_idle_pages){0};
}

/* The smallest free chunk gives first, so that the large ones stay whole for large requests. Those
 * of less than two pages may hold no whole one, so where there are many, it samples each size. */
static tight_idle_pages smallest_donor(const rig_allocator *tight, const tight_lane *lane,
                                       size_t room) {
    const rig_best_fit *index = &lane->pool.index;
    if (!lane->offered || lane->pool.kept)
        return (tight_idle_pages){0};
    for (uint64_t bytes = tight->page_bytes; bytes < 3 * tight->max_page_bytes;
         bytes += bytes / 4) {
        rig_chunk *chunk = rig_best_fit_find(index, bytes);
        for (int tried = 0; tried < MOST_TRIED; tried++) {
            if (!chunk)
                return (tight_idle_pages){0};
            tight_idle_pages pages = pages_of(chunk, room);
            if (pages.chunk)
                return pages;
            chunk = rig_best_fit_after(index, chunk);
        }
    }
    return (tight_idle_pages){0};
}

/* Returns a lane that has an idle page, or NULL. */
static const tight_lane *any_donor(rig_allocator *tight) {
    while (tight->donors && !smallest_donor(tight, tight->donors, SIZE_MAX).chunk) {
        tight->donors->offered = tight->donors->announced = false;
        tight->donors = tight->donors->next_donor;
    }
    return tight->donors;
}

tight_idle_pages tight_find_idle_pages(rig_allocator *tight, const tight_lane *taker, size_t room) {
    /* A lane's own pages come first, as they tie it to no other stream. */
    tight_idle_pages own = smallest_donor(tight, taker, room);
    const tight_lane *other = own.chunk ? NULL : any_donor(tight);
    return other && other != taker ? smallest_donor(tight, other, room) : own;
}
