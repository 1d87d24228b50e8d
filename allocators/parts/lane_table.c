#include "lane_table.h"

#include "address_tree.h"
#include "slots.h"

#include <stdlib.h>

struct rig_pool_lanes {
    rig_lane_entry *newest;
    rig_chunk *by_stream;
};

void rig_lane_table_clear(rig_lane_table *lanes) {
    for (size_t i = 0; i < lanes->pool_count; i++) {
        for (rig_lane_entry *entry = lanes->by_pool[i].newest, *older; entry; entry = older) {
            older = entry->older;
            free(entry->lane);
            free(entry);
        }
    }
    free(lanes->by_pool);
    *lanes = (rig_lane_table){0};
}

rig_lane_entry *rig_lane_table_open(rig_lane_table *lanes, const rig_origin *origin) {
    if (!RIG_SLOTS_REACH(lanes->by_pool, lanes->pool_count, origin->pool))
        return NULL;
    struct rig_pool_lanes *pool = &lanes->by_pool[origin->pool];
    rig_chunk *key = rig_address_tree_around(pool->by_stream, origin->stream).below;
    if (key && key->address == origin->stream)
        return (rig_lane_entry *)key;
    rig_lane_entry *entry = malloc(sizeof *entry);
    if (!entry)
        return NULL;
    *entry = (rig_lane_entry){
        .key = {.address = origin->stream, .priority = rig_scatter(++lanes->count)},
        .older = pool->newest};
    pool->newest = entry;
    rig_address_tree_insert(&pool->by_stream, &entry->key);
    return entry;
}

rig_lane_entry *rig_lane_table_of_pool(const rig_lane_table *lanes, uint32_t pool_id) {
    return pool_id < lanes->pool_count ? lanes->by_pool[pool_id].newest : NULL;
}
