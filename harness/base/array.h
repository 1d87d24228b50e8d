/* Typed arrays that grow with the input. Unlike GArray they hold more than 4 GiB, and running out
 * of memory is an error to return rather than the end of the process. */
#ifndef ALLOCRIG_BASE_ARRAY_H
#define ALLOCRIG_BASE_ARRAY_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* All zeroes is an empty array. */
#define RIG_ARRAY(type)                                                                            \
    struct {                                                                                       \
        __typeof__(type) *items;                                                                   \
        size_t count, capacity;                                                                    \
    }

#define rig_array_item_bytes(array) sizeof(__typeof__(*(array)->items))
#define rig_array_bytes(array) ((array)->count * rig_array_item_bytes(array))

/* Makes room for `extra` more items. False if there is no memory for them. */
#define rig_array_reserve(array, extra)                                                            \
    (G_LIKELY((array)->capacity - (array)->count >= (extra)) ||                                    \
     rig_array_grow(&(array)->items, &(array)->capacity, (array)->count + (extra),                 \
                    rig_array_item_bytes(array)))

/* Appends an item. False if there is no memory for it. */
#define rig_array_push(array, ...)                                                                 \
    (rig_array_reserve(array, 1) && ((array)->items[(array)->count++] = (__VA_ARGS__), true))

/* Appends zeroes until the array has at least `length` items. False if there is no memory. */
#define rig_array_pad(array, length)                                                               \
    ((array)->count >= (length) ||                                                                 \
     rig_array_zero_fill(&(array)->items, &(array)->count, &(array)->capacity, (length),           \
                         rig_array_item_bytes(array)))

#define rig_array_sort(array, compare)                                                             \
    ((array)->count ? qsort((array)->items, (array)->count, rig_array_item_bytes(array), compare)  \
                    : (void)0)

#define rig_array_clear(array)                                                                     \
    (g_free((array)->items), (array)->items = NULL, (array)->count = (array)->capacity = 0)

/* A three-way comparison, for sorting. */
#define rig_compare(a, b) (((a) > (b)) - ((a) < (b)))

/* Gives the memory of the items from `first` up to `end` back to the system, so that a large array
 * can shrink while it is turned into another. They must not be read again. */
#define rig_array_discard(array, first, end)                                                       \
    rig_discard_pages((array)->items + (first), (array)->items + (end))

/* Returns how many of the sorted numbers are below `limit`. It has no branch to mispredict. */
static inline size_t rig_count_below(const uint64_t *sorted, size_t count, uint64_t limit) {
    size_t low = 0;
    for (; count > 1; count -= count / 2)
        low += sorted[low + count / 2 - 1] < limit ? count / 2 : 0;
    return low + (count && sorted[low] < limit);
}

void rig_discard_pages(void *start, void *end);
bool rig_array_grow(void *items_pointer, size_t *capacity, size_t needed, size_t item_bytes);
bool rig_array_zero_fill(void *items_pointer, size_t *count, size_t *capacity, size_t length,
                         size_t item_bytes);

#endif
