#include "base/map.h"

#include <glib.h>

enum { FIRST_CAPACITY = 64 };

void rig_map_clear(rig_map *map) {
    g_free(map->cells);
    *map = (rig_map){0};
}

static size_t home_of(const rig_map *map, uint64_t key) {
    key *= UINT64_C(0x9e3779b97f4a7c15);
    return ((key ^ key >> 32) * UINT64_C(0xd6e8feb86659fd93) >> 32) & (map->capacity - 1);
}

/* Returns the cell that holds the key, or the empty one where it would go. */
static rig_map_cell *probe(const rig_map *map, uint64_t key) {
    size_t i = home_of(map, key);
    while (map->cells[i].value != RIG_ABSENT && map->cells[i].key != key)
        i = (i + 1) & (map->capacity - 1);
    return &map->cells[i];
}

static bool grow(rig_map *map) {
    rig_map larger = {.count = map->count, .capacity = MAX(FIRST_CAPACITY, 2 * map->capacity)};
    larger.cells = g_try_new(rig_map_cell, larger.capacity);
    if (!larger.cells)
        return false;
    memset(larger.cells, 0xff, larger.capacity * sizeof *larger.cells);
    for (size_t i = 0; i < map->capacity; i++) {
        if (map->cells[i].value != RIG_ABSENT)
            *probe(&larger, map->cells[i].key) = map->cells[i];
    }
    g_free(map->cells);
    *map = larger;
    return true;
}

uint32_t rig_map_get(const rig_map *map, uint64_t key) {
    return map->count ? probe(map, key)->value : RIG_ABSENT;
}

void rig_map_prefetch(const rig_map *map, uint64_t key) {
    if (map->count)
        __builtin_prefetch(&map->cells[home_of(map, key)]);
}

bool rig_map_put(rig_map *map, uint64_t key, uint32_t value) {
    if (2 * map->count >= map->capacity && !grow(map))
        return false;
    rig_map_cell *cell = probe(map, key);
    map->count += cell->value == RIG_ABSENT;
    *cell = (rig_map_cell){key, value};
    return true;
}

uint32_t rig_map_take(rig_map *map, uint64_t key) {
    rig_map_cell *cell = map->count ? probe(map, key) : NULL;
    if (!cell || cell->value == RIG_ABSENT)
        return RIG_ABSENT;
    uint32_t value = cell->value;

    /* Later cells of the run move back into the hole, unless that would put them before home. */
    size_t mask = map->capacity - 1;
    size_t hole = (size_t)(cell - map->cells);
    for (size_t i = (hole + 1) & mask; map->cells[i].value != RIG_ABSENT; i = (i + 1) & mask) {
        if (((i - home_of(map, map->cells[i].key)) & mask) >= ((i - hole) & mask)) {
            map->cells[hole] = map->cells[i];
            hole = i;
        }
    }
    map->cells[hole].value = RIG_ABSENT;
    map->count--;
    return value;
}
