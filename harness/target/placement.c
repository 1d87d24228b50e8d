#include "target/placement.h"

#include "base/spans.h"
#include "parts/first_fit.h"

#include <stdlib.h>
#include <sys/param.h>

#define ARENA_STEP_BYTES (32 * RIG_MIB)
#define GRAIN_BYTES UINT64_C(512)
#define SPACE_BYTES (UINT64_C(1) << 63)
/* Far from where drivers put things, so that chosen addresses stay clear of recorded ranges. */
#define DEFAULT_TOP (UINT64_C(1) << 46)

typedef struct {
    rig_extent addresses;
    rig_extent ranks; /* Where it lies in `room`. */
    uint64_t spans;
} arena;

struct rig_placement {
    uint64_t top;        /* Where the first arena ends; 0 before that. */
    rig_first_fit space; /* Between the arenas: measured down from the top, wrapping at 0. */
    rig_first_fit room;  /* Inside the arenas, laid end to end by age with a gap between. */
    rig_spans by_address, by_rank;
};

rig_placement *rig_placement_new(void) {
    rig_placement *placement = calloc(1, sizeof *placement);
    if (placement) {
        rig_spans_init(&placement->by_address);
        rig_spans_init(&placement->by_rank);
    }
    return placement;
}

void rig_placement_free(rig_placement *placement) {
    rig_first_fit_clear(&placement->space);
    rig_first_fit_clear(&placement->room);
    rig_spans_clear(&placement->by_rank, NULL);
    rig_spans_clear(&placement->by_address, free);
    free(placement);
}

static arena *arena_holding(const rig_placement *placement, uint64_t address) {
    return (arena *)rig_spans_find(&placement->by_address, address, address + 1);
}

static arena *arena_at_rank(const rig_placement *placement, uint64_t rank) {
    return (arena *)((char *)rig_spans_from(&placement->by_rank, rank) - offsetof(arena, ranks));
}

static uint64_t rank_of(const arena *home, uint64_t address) {
    return home->ranks.start + (address - home->addresses.start);
}

/* Turns an address into an offset in `space`, and back. */
static uint64_t mirror(const rig_placement *placement, uint64_t start, uint64_t bytes) {
    return (placement->top - start - bytes) % SPACE_BYTES;
}

static bool lay_out_space(rig_placement *placement, uint64_t top) {
    if (placement->top)
        return true;
    placement->top = top;
    return rig_first_fit_give(&placement->space, 0, SPACE_BYTES) &&
           rig_first_fit_take_at(&placement->space, mirror(placement, 0, ARENA_STEP_BYTES),
                                 ARENA_STEP_BYTES);
}

static arena *add_arena(rig_placement *placement, uint64_t address, uint64_t bytes) {
    const rig_extent *newest = placement->by_rank.last.previous;
    uint64_t rank = newest == &placement->by_rank.last ? 0 : newest->end + GRAIN_BYTES;
    arena *added = rank < SPACE_BYTES ? malloc(sizeof *added) : NULL;
    if (!added)
        return NULL;
    *added = (arena){{address, address + bytes}, {rank, rank + bytes}};
    bool known = rig_spans_insert(&placement->by_address, &added->addresses) &&
                 rig_spans_insert(&placement->by_rank, &added->ranks);
    return known && rig_first_fit_give(&placement->room, rank, bytes) ? added : NULL;
}

static bool take_in_arena(rig_placement *placement, arena *home, uint64_t address, uint64_t bytes) {
    if (!home || !rig_first_fit_take_at(&placement->room, rank_of(home, address), bytes))
        return false;
    home->spans++;
    return true;
}

rig_status rig_placement_choose(rig_placement *placement, uint64_t bytes, bool alone,
                                uint64_t *address) {
    bytes = rig_round_up(bytes, GRAIN_BYTES);
    uint64_t offset = 0;
    if (!alone && rig_first_fit_take(&placement->room, bytes, &offset)) {
        arena *home = arena_at_rank(placement, offset);
        home->spans++;
        *address = home->addresses.start + (offset - home->ranks.start);
        return RIG_OK;
    }
    uint64_t arena_bytes = rig_round_up(bytes, ARENA_STEP_BYTES);
    if (!lay_out_space(placement, DEFAULT_TOP))
        return RIG_NO_HOST_MEMORY;
    if (!rig_first_fit_take(&placement->space, arena_bytes, &offset))
        return RIG_OUT_OF_MEMORY;
    *address = mirror(placement, offset, arena_bytes);
    arena *home = add_arena(placement, *address, alone ? bytes : arena_bytes);
    return take_in_arena(placement, home, *address, bytes) ? RIG_OK : RIG_OUT_OF_MEMORY;
}

/* Returns the arena that holds a recorded address, making one that reaches towards `end` if there
 * is none. */
static arena *arena_for_claim(rig_placement *placement, uint64_t address, uint64_t end) {
    arena *home = arena_holding(placement, address);
    if (home)
        return home;
    uint64_t start = address - address % ARENA_STEP_BYTES;
    const rig_extent *above = rig_spans_from(&placement->by_address, address);
    end = MIN(rig_round_up(end, ARENA_STEP_BYTES), above->start);
    if (start < placement->top)
        end = MIN(end, placement->top); /* Where `space` wraps. */
    bool taken = lay_out_space(placement, end) &&
                 rig_first_fit_take_at(&placement->space, mirror(placement, start, end - start),
                                       end - start);
    return taken ? add_arena(placement, start, end - start) : NULL;
}

/* A recorded span may lie across several of our arenas, which only guess at the driver's. */
static uint64_t bytes_inside(const arena *home, uint64_t address, uint64_t end) {
    return MIN(end, home->addresses.end) - address;
}

bool rig_placement_claim(rig_placement *placement, uint64_t address, uint64_t bytes) {
    if (address % GRAIN_BYTES || address < ARENA_STEP_BYTES || address >= RIG_MAX_BYTES)
        return false;
    uint64_t end = address + rig_round_up(bytes, GRAIN_BYTES);
    for (uint64_t at = address; at < end; at += bytes) {
        arena *home = arena_for_claim(placement, at, end);
        bytes = home ? bytes_inside(home, at, end) : 0;
        if (!take_in_arena(placement, home, at, bytes)) {
            rig_placement_return(placement, address, at - address);
            return false;
        }
    }
    return true;
}

static bool drop_arena(rig_placement *placement, arena *empty) {
    uint64_t bytes = empty->ranks.end - empty->ranks.start;
    rig_first_fit_take_at(&placement->room, empty->ranks.start, bytes);
    bytes = rig_round_up(bytes, ARENA_STEP_BYTES);
    bool given = rig_first_fit_give(&placement->space,
                                    mirror(placement, empty->addresses.start, bytes), bytes);
    rig_spans_remove(&placement->by_rank, &empty->ranks);
    rig_spans_remove(&placement->by_address, &empty->addresses);
    free(empty);
    return given;
}

rig_status rig_placement_return(rig_placement *placement, uint64_t address, uint64_t bytes) {
    for (uint64_t end = address + rig_round_up(bytes, GRAIN_BYTES); address < end;
         address += bytes) {
        arena *home = arena_holding(placement, address);
        if (!home)
            return RIG_INVALID;
        bytes = bytes_inside(home, address, end);
        if (!rig_first_fit_give(&placement->room, rank_of(home, address), bytes) ||
            (--home->spans == 0 && !drop_arena(placement, home)))
            return RIG_NO_HOST_MEMORY;
    }
    return RIG_OK;
}
