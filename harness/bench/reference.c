/* A busy neighbour slows different code by different amounts, so the reference does what an
 * allocator does: calls through a table that move nodes between linked lists, by size class.
 *
 * Stored timings are relative to this loop. Changing it means renewing them. */
#include "bench/reference.h"

#include "base/clock.h"

#include <glib.h>

enum { CLASSES = 16, NODES = 256, STEPS = 2048, STRIDE = 37 };

typedef struct node {
    struct node *next, *previous;
    uint64_t bytes;
} node;

typedef struct {
    node lists[CLASSES], nodes[NODES];
    uint64_t occupied, listed_bytes;
} toy_heap;

/* Alignment keeps the loop's speed apart from where the linker puts it. */
#define PINNED __attribute__((noinline, aligned(64)))

static unsigned class_of(const node *block) {
    return (unsigned)(63 - __builtin_clzll(block->bytes)) % CLASSES;
}

PINNED static void enlist(toy_heap *heap, node *block) {
    node *list = &heap->lists[class_of(block)];
    block->next = list->next;
    block->previous = list;
    list->next->previous = block;
    list->next = block;
    heap->occupied |= UINT64_C(1) << class_of(block);
    heap->listed_bytes += block->bytes;
}

PINNED static void delist(toy_heap *heap, node *block) {
    block->previous->next = block->next;
    block->next->previous = block->previous;
    if (block->next == block->previous)
        heap->occupied &= ~(UINT64_C(1) << class_of(block));
    heap->listed_bytes -= block->bytes;
}

PINNED static void take_steps(toy_heap *heap, size_t steps) {
    static void (*volatile const table[])(toy_heap *, node *) = {delist, enlist};
    for (size_t step = 0; step < steps; step++) {
        node *block = &heap->nodes[step * STRIDE % NODES];
        table[0](heap, block);
        table[1](heap, block);
    }
}

double rig_time_reference(void) {
    _Alignas(4096) static toy_heap heap;
    for (size_t i = 0; i < CLASSES; i++)
        heap.lists[i] = (node){&heap.lists[i], &heap.lists[i]};
    for (size_t i = 0; i < NODES; i++) {
        heap.nodes[i].bytes = (i + 1) << (i % CLASSES);
        enlist(&heap, &heap.nodes[i]);
    }
    take_steps(&heap, NODES);
    int64_t start_ns = rig_now_ns();
    take_steps(&heap, STEPS);
    int64_t took_ns = rig_now_ns() - start_ns;
    return (double)MAX(took_ns, 1) / STEPS;
}
