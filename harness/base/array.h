/* Typed arrays that grow with the input. Unlike GArray they hold more than 4 GiB, and running out
 * of memory is an error to return rather than the end of the process. */
#ifndef ALLOCRIG_BASE_ARRAY_H
#define ALLOCRIG_BASE_ARRAY_H

#include <glib.h>
#include <stdbool.h>

/* All zeroes is an empty array. */
#define RIG_ARRAY(type)                                                                            \
    struct {                                                                                       \
        __typeof__(type) *items;                                                                   \
        size_t count, capacity;                                                                    \
    }

#define rig_array_item_bytes(array) sizeof(__typeof__(*(array)->items))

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

bool rig_array_grow(void *items_pointer, size_t *capacity, size_t needed, size_t item_bytes);
bool rig_array_zero_fill(void *items_pointer, size_t *count, size_t *capacity, size_t length,
                         size_t item_bytes);

#endif
