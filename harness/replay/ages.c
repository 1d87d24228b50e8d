#include "replay/ages.h"

enum { MAX_PAIRS = 1 << 22, MAX_HEARD = 1 << 26 };

void rig_ages_clear(rig_ages *ages) {
    rig_map_clear(&ages->known);
    rig_array_clear(&ages->pairs);
}

bool rig_ages_add(rig_ages *ages, uint32_t older, uint32_t younger) {
    uint64_t pair = (uint64_t)younger << 32 | older;
    ages->overflowed |= ++ages->heard > MAX_HEARD || ages->pairs.count == MAX_PAIRS;
    if (!ages->overflowed && rig_map_get(&ages->known, pair) == RIG_ABSENT)
        ages->overflowed =
            !rig_map_put(&ages->known, pair, 0) || !rig_array_push(&ages->pairs, pair);
    return !ages->overflowed;
}

static int by_value(const void *a, const void *b) {
    return rig_compare(*(const uint64_t *)a, *(const uint64_t *)b);
}

typedef struct {
    size_t first_pair, end_pair; /* Of the older ones that are still to be visited. */
    uint32_t caller;
    bool seen;
} elder;

/* A depth-first topological sort, which lists each elder once all those older than it are. */
static void list_from(const rig_ages *ages, elder *elders, uint32_t start, rig_elder_order *order) {
    elders[start].seen = true;
    elders[start].caller = RIG_ABSENT;
    for (uint32_t at = start; at != RIG_ABSENT;) {
        elder *here = &elders[at];
        if (here->first_pair == here->end_pair) {
            order->oldest_first.items[order->oldest_first.count++] = at;
            at = here->caller;
            continue;
        }
        uint32_t older = (uint32_t)ages->pairs.items[--here->end_pair];
        if (!elders[older].seen) {
            elders[older].seen = true;
            elders[older].caller = at;
            at = older;
        }
    }
}

bool rig_ages_order(rig_ages *ages, size_t count, rig_elder_order *order) {
    g_autofree elder *elders = g_try_new0(elder, count + 1);
    if (!elders || !rig_array_reserve(&order->oldest_first, count))
        return false;
    rig_array_sort(&ages->pairs, by_value);
    for (size_t i = 0; i < ages->pairs.count; i++) {
        elder *younger = &elders[ages->pairs.items[i] >> 32];
        younger->first_pair = younger->end_pair ? younger->first_pair : i;
        younger->end_pair = i + 1;
    }
    for (uint32_t number = (uint32_t)count; number--;) {
        if (!elders[number].seen)
            list_from(ages, elders, number, order);
    }
    return true;
}
