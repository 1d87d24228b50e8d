#include "base/array.h"

#include <malloc.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

enum { FIRST_CAPACITY = 16, HUGE_PAGES_FROM_BYTES = 8 << 20 };

/* Page faults are a fifth of the time of reading a large file, and huge pages spare most of them.
 * The advice covers malloc's whole mapping, or that would split and realloc would have to copy. */
static void prefer_huge_pages(char *items) {
    size_t before = (uintptr_t)items % (size_t)getpagesize();
    madvise(items - before, before + malloc_usable_size(items), MADV_HUGEPAGE);
}

void rig_discard_pages(void *start, void *end) {
    size_t page = (size_t)getpagesize();
    char *first = (char *)start + -(uintptr_t)start % page;
    char *last = (char *)end - (uintptr_t)end % page;
    if (first < last)
        madvise(first, (size_t)(last - first), MADV_DONTNEED);
}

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
    if (wanted * item_bytes >= HUGE_PAGES_FROM_BYTES)
        prefer_huge_pages(items);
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
