#include "policy.h"

#include <stdio.h>
#include <stdlib.h>

static rig_heap *heap_of(rig_allocator *allocator) {
    return (rig_heap *)allocator;
}

rig_status rig_policy_create(const rig_allocator_setup *setup, size_t bytes,
                             rig_allocator **allocator) {
    *allocator = calloc(1, bytes);
    if (!*allocator)
        return RIG_NO_HOST_MEMORY;
    rig_heap_init(heap_of(*allocator), setup);
    return RIG_OK;
}

void rig_policy_destroy(rig_allocator *allocator) {
    rig_heap_clear(heap_of(allocator));
    free(allocator);
}

void rig_policy_measure(rig_allocator *allocator, rig_allocator_figures *figures) {
    const rig_heap *heap = heap_of(allocator);
    if (heap->measured)
        rig_census_read(&heap->census, figures);
    figures->retries = heap->retries;
}

void rig_policy_walk(rig_allocator *allocator, rig_span_visitor *visit, void *context) {
    rig_heap_walk(heap_of(allocator), visit, context);
}

rig_status rig_refuse(rig_message *why, const char *reason) {
    snprintf(why->text, sizeof why->text, "%s", reason);
    return RIG_INVALID;
}
