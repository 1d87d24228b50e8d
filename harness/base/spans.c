#include "base/spans.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { FANOUT = 32 };

/* In a leaf, each key is the end of its extent. Higher up it is a bound: no end in that child is
 * above it, and every end in the next child is. Unused keys are UINT64_MAX, so a search need not
 * look at the count. Nodes are removed when they are empty, and never merged. */
typedef struct rig_spans_node {
    uint64_t keys[FANOUT];
    void *items[FANOUT];
    unsigned count;
} node;

static node *node_new(void) {
    node *fresh = malloc(sizeof *fresh);
    if (fresh) {
        memset(fresh->keys, 0xff, sizeof fresh->keys);
        fresh->count = 0;
    }
    return fresh;
}

/* Returns the number of keys below `key`. A node is split before it stays full. */
static unsigned rank(const node *at, uint64_t key) {
    unsigned below = 0;
#pragma GCC unroll 5
    for (unsigned step = FANOUT / 2; step; step /= 2)
        below += step * (at->keys[below + step - 1] < key);
    return below;
}

static unsigned child_for(const node *at, uint64_t key) {
    unsigned below = rank(at, key);
    return MIN(below, at->count - 1);
}

static void put(node *at, unsigned place, uint64_t key, void *item) {
    unsigned later = at->count++ - place;
    memmove(at->keys + place + 1, at->keys + place, later * sizeof *at->keys);
    memmove(at->items + place + 1, at->items + place, later * sizeof *at->items);
    at->keys[place] = key;
    at->items[place] = item;
}

static void take(node *at, unsigned place) {
    unsigned later = --at->count - place;
    memmove(at->keys + place, at->keys + place + 1, later * sizeof *at->keys);
    memmove(at->items + place, at->items + place + 1, later * sizeof *at->items);
    at->keys[at->count] = UINT64_MAX;
}

static rig_extent *extent_at(const node *leaf, unsigned place) {
    return place < leaf->count ? leaf->items[place]
                               : ((rig_extent *)leaf->items[leaf->count - 1])->next;
}

void rig_spans_init(rig_spans *spans) {
    *spans = (rig_spans)RIG_SPANS_EMPTY(*spans);
}

static void free_nodes(node *at, unsigned height) {
    for (unsigned i = 0; height && i < at->count; i++)
        free_nodes(at->items[i], height - 1);
    free(at);
}

void rig_spans_clear(rig_spans *spans, void (*release)(void *extent)) {
    for (rig_extent *extent = spans->last.next, *next; release && extent != &spans->last;
         extent = next) {
        next = extent->next;
        release(extent);
    }
    free_nodes(spans->root, spans->height);
}

rig_extent *rig_spans_from(const rig_spans *spans, uint64_t address) {
    uint64_t key = address + (address < UINT64_MAX);
    const node *at = spans->root;
    if (!at)
        return spans->last.next;
    for (unsigned height = spans->height; height; height--)
        at = at->items[child_for(at, key)];
    return extent_at(at, rank(at, key));
}

/* Moves the upper half of a full child into a new one. */
static bool split_child(node *parent, unsigned place) {
    enum { HALF = FANOUT / 2 };
    node *lower = parent->items[place];
    node *upper = node_new();
    if (!upper)
        return false;
    memcpy(upper->keys, lower->keys + HALF, HALF * sizeof *upper->keys);
    memcpy(upper->items, lower->items + HALF, HALF * sizeof *upper->items);
    memset(lower->keys + HALF, 0xff, HALF * sizeof *lower->keys);
    lower->count = upper->count = HALF;
    parent->items[place] = upper;
    put(parent, place, lower->keys[HALF - 1], lower);
    return true;
}

static bool insert_below(node *at, unsigned height, rig_extent *extent) {
    if (height == 0) {
        unsigned place = rank(at, extent->end);
        extent->next = extent_at(at, place);
        extent->previous = extent->next->previous;
        extent->previous->next = extent->next->previous = extent;
        put(at, place, extent->end, extent);
        return true;
    }
    unsigned place = child_for(at, extent->end);
    at->keys[place] = MAX(at->keys[place], extent->end);
    node *child = at->items[place];
    return insert_below(child, height - 1, extent) &&
           (child->count < FANOUT || split_child(at, place));
}

bool rig_spans_insert(rig_spans *spans, rig_extent *extent) {
    if (!spans->root) {
        if (!(spans->root = node_new()))
            return false;
        put(spans->root, 0, UINT64_MAX, &spans->last);
    }
    if (!insert_below(spans->root, spans->height, extent))
        return false;
    if (spans->root->count < FANOUT)
        return true;
    node *root = node_new();
    if (!root)
        return false;
    put(root, 0, UINT64_MAX, spans->root);
    spans->root = root;
    spans->height++;
    return split_child(root, 0);
}

/* Returns whether the node is left empty. */
static bool remove_below(node *at, unsigned height, uint64_t key) {
    unsigned place = child_for(at, key);
    if (height) {
        if (!remove_below(at->items[place], height - 1, key))
            return false;
        free(at->items[place]);
    }
    take(at, place);
    return at->count == 0;
}

void rig_spans_remove(rig_spans *spans, const rig_extent *extent) {
    extent->previous->next = extent->next;
    extent->next->previous = extent->previous;
    remove_below(spans->root, spans->height, extent->end);
}
