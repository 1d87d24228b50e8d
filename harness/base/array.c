#include "base/array.h"

enum { FIRST_CAPACITY = 16 };

static char *items_of(const void *items_pointer) {
    char *items = NULL;
    memcpy(&items, items_pointer, sizeof items);
    return items;
}

bool rig_array_grow(void *items_pointer, size_t *capacity, size_t needed, size_t item_bytes) {
    size_t wanted = MAX(needed, *capacity + *capacity / 2 + FIRST_CAPACITY);
    char *items = g_try_realloc_n(items_of(items_pointer), wanted, item_bytes);
    if (!items)
        return false;
    memcpy(items_pointer, &items, sizeof items);
    *capacity = wanted;
    return true;
}

bool rig_array_zero_fill(void *items_pointer, size_t *count, size_t *capacity, size_t length,
                         size_t item_bytes) {
    if (length > *capacity && !rig_array_grow(items_pointer, capacity, length, item_bytes))
        return false;
    memset(items_of(items_pointer) + *count * item_bytes, 0, (length - *count) * item_bytes);
    *count = length;
    return true;
}
