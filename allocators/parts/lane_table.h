/* Finds a policy's record of one stream in one pool, however many there are of either. */
#ifndef ALLOCRIG_PARTS_LANE_TABLE_H
#define ALLOCRIG_PARTS_LANE_TABLE_H

#include "chunk.h"

#include <allocrig/allocator.h>

typedef struct rig_lane_entry {
    rig_chunk key; /* Its address is the stream. */
    void *lane;    /* NULL, or the policy's record, from malloc. It is freed with the table. */
    bool retired;  /* For a policy that frees the record of an empty lane. */
    struct rig_lane_entry *older; /* In the same pool. */
} rig_lane_entry;

/* All zeroes has no lanes. */
typedef struct {
    struct rig_pool_lanes *by_pool;
    size_t pool_count;
    size_t count;
} rig_lane_table;

void rig_lane_table_clear(rig_lane_table *lanes);

/* Returns the origin's entry, which it makes if need be; NULL if the host has no memory for it. */
rig_lane_entry *rig_lane_table_open(rig_lane_table *lanes, const rig_origin *origin);
/* Returns the newest entry of a pool, or NULL. */
rig_lane_entry *rig_lane_table_of_pool(const rig_lane_table *lanes, uint32_t pool_id);

#endif
