#include "slots.h"

#include <stdlib.h>
#include <string.h>

bool rig_slots_grow(void *array_pointer, size_t *count, size_t index, size_t item_bytes) {
    char *items = NULL;
    memcpy(&items, array_pointer, sizeof items);
    size_t new_count = index < 2 * *count ? 2 * *count : index + 1;
    items = realloc(items, new_count * item_bytes);
    if (!items)
        return false;
    memset(items + *count * item_bytes, 0, (new_count - *count) * item_bytes);
    memcpy(array_pointer, &items, sizeof items);
    *count = new_count;
    return true;
}
