/* Arrays indexed by a dense number, such as a stream's, that grow when a new number turns up. */
#ifndef ALLOCRIG_PARTS_SLOTS_H
#define ALLOCRIG_PARTS_SLOTS_H

#include <stdbool.h>
#include <stddef.h>

bool rig_slots_grow(void *array_pointer, size_t *count, size_t index, size_t item_bytes);

/* Makes `array[index]` valid, with new items zeroed. False if the host has no memory for it. */
#define RIG_SLOTS_REACH(array, count, index)                                                       \
    ((index) < (count) || rig_slots_grow(&(array), &(count), (index), sizeof(__typeof__(*(array)))))

#endif
