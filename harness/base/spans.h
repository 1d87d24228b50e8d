/* An ordered set of address spans that do not overlap: a B+ tree over a linked list. The checker
 * searches one for every request, where GTree would take several times as long. It needs only
 * libc, as the virtual GPU takes it into other programs. */
#ifndef ALLOCRIG_BASE_SPANS_H
#define ALLOCRIG_BASE_SPANS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The first member of whatever the set holds. `start` may be changed in place; `end` may not. */
typedef struct rig_extent {
    uint64_t start, end;
    struct rig_extent *previous, *next;
} rig_extent;

/* It must not be moved. */
typedef struct {
    struct rig_spans_node *root;
    unsigned height;
    rig_extent last; /* Starts and ends at UINT64_MAX, which ends every search and loop. */
} rig_spans;

/* Initialises the set of that name, where rig_spans_init cannot be called. */
#define RIG_SPANS_EMPTY(name)                                                                      \
    {                                                                                              \
        .last = { UINT64_MAX, UINT64_MAX, &(name).last, &(name).last }                             \
    }

void rig_spans_init(rig_spans *spans);
/* Calls `release`, unless it is NULL, for each extent that is left. */
void rig_spans_clear(rig_spans *spans, void (*release)(void *extent));

/* Returns the extent that holds the address, or else the next one above it. */
rig_extent *rig_spans_from(const rig_spans *spans, uint64_t address);
/* Returns the lowest extent that overlaps the bytes from `start` up to `end`, or NULL. */
static inline rig_extent *rig_spans_find(const rig_spans *spans, uint64_t start, uint64_t end) {
    rig_extent *found = rig_spans_from(spans, start);
    return found->start < end ? found : NULL;
}
/* False if there is no memory, after which the set can only be abandoned. */
bool rig_spans_insert(rig_spans *spans, rig_extent *extent);
void rig_spans_remove(rig_spans *spans, const rig_extent *extent);

#endif
