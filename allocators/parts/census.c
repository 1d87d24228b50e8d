#include "census.h"

#include <stdlib.h>

bool rig_census_reserve(rig_census *census, size_t capacity) {
    rig_census_entry *entries = realloc(census->entries, capacity * sizeof *entries);
    if (entries)
        census->entries = entries;
    return entries != NULL;
}

void rig_census_clear(rig_census *census) {
    free(census->entries);
    *census = (rig_census){0};
}

static void put(rig_census *census, size_t index, rig_census_entry entry) {
    census->entries[index] = entry;
    entry.chunk->census_index = (uint32_t)index;
}

/* Fills the hole at `index` with `entry`, moving the hole until the heap is in order. */
static void settle(rig_census *census, size_t index, rig_census_entry entry) {
    const rig_census_entry *entries = census->entries;
    for (; index > 0 && entries[(index - 1) / 2].bytes < entry.bytes; index = (index - 1) / 2)
        put(census, index, entries[(index - 1) / 2]);
    for (size_t child = 2 * index + 1; child < census->count; child = 2 * index + 1) {
        child += child + 1 < census->count && entries[child + 1].bytes > entries[child].bytes;
        if (entries[child].bytes <= entry.bytes)
            break;
        put(census, index, entries[child]);
        index = child;
    }
    put(census, index, entry);
}

void rig_census_add(rig_census *census, rig_chunk *chunk, uint64_t stranded_bytes) {
    census->free_bytes += chunk->bytes;
    census->stranded_bytes += stranded_bytes;
    settle(census, census->count++, (rig_census_entry){chunk->bytes, stranded_bytes, chunk});
}

void rig_census_remove(rig_census *census, const rig_chunk *chunk) {
    size_t index = chunk->census_index;
    census->free_bytes -= census->entries[index].bytes;
    census->stranded_bytes -= census->entries[index].stranded_bytes;
    if (index != --census->count)
        settle(census, index, census->entries[census->count]);
}

void rig_census_read(const rig_census *census, rig_allocator_figures *figures) {
    figures->free_bytes = census->free_bytes;
    figures->largest_free_bytes = census->count ? census->entries[0].bytes : 0;
    figures->stranded_bytes = census->stranded_bytes;
}
