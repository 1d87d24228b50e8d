/* A hash table from 64-bit keys to 32-bit values, for tables as large as the input. It is several
 * times faster than GHashTable here, and reports a lack of memory. */
#ifndef ALLOCRIG_BASE_MAP_H
#define ALLOCRIG_BASE_MAP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Not a value that can be stored. */
#define RIG_ABSENT UINT32_MAX

typedef struct {
    uint64_t key;
    uint32_t value;
} rig_map_cell;

/* All zeroes is an empty map. */
typedef struct {
    rig_map_cell *cells;
    size_t count, capacity;
} rig_map;

void rig_map_clear(rig_map *map);

/* Returns the key's value, or RIG_ABSENT. */
uint32_t rig_map_get(const rig_map *map, uint64_t key);
/* Starts to fetch the key's cell into the cache. */
void rig_map_prefetch(const rig_map *map, uint64_t key);
/* Adds or replaces. False if there is no memory. */
bool rig_map_put(rig_map *map, uint64_t key, uint32_t value);
/* Removes the key and returns its value, or RIG_ABSENT. */
uint32_t rig_map_take(rig_map *map, uint64_t key);

#endif
