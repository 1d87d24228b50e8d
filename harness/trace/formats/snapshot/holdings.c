/* Checks the history's driver calls against the memory that is held at each of them. Their sums
 * can agree with the final state even where their order or their places cannot be. */
#include "trace/formats/snapshot/reader.h"

#include <inttypes.h>

/* The spans held are a tree from each one's start to its end. They never overlap. */
G_STATIC_ASSERT(sizeof(void *) == sizeof(uint64_t));

static int by_start(const void *a, const void *b) {
    return rig_compare((uintptr_t)a, (uintptr_t)b);
}

typedef struct {
    uint64_t start, end;
} span;

static void insert(GTree *held, uint64_t start, uint64_t end) {
    if (start < end)
        g_tree_insert(held, GSIZE_TO_POINTER(start), GSIZE_TO_POINTER(end));
}

/* Returns the last span that starts below `end`, or an empty one at 0. */
static span last_below(GTree *held, uint64_t end) {
    GTreeNode *above = g_tree_lower_bound(held, GSIZE_TO_POINTER(end));
    GTreeNode *node = above ? g_tree_node_previous(above) : g_tree_node_last(held);
    return node ? (span){(uintptr_t)g_tree_node_key(node), (uintptr_t)g_tree_node_value(node)}
                : (span){0};
}

static bool take(GTree *held, span taken) {
    bool unheld = last_below(held, taken.end).end <= taken.start;
    insert(held, taken.start, taken.end);
    return unheld;
}

static bool give_back(GTree *held, span given) {
    while (given.start < given.end) {
        span top = last_below(held, given.end);
        if (top.end < given.end)
            return false;
        g_tree_remove(held, GSIZE_TO_POINTER(top.start));
        insert(held, given.end, top.end);
        insert(held, top.start, given.start);
        given.end = top.start;
    }
    return true;
}

bool snapshot_check_holdings(const snapshot_device *device, GError **error) {
    g_autoptr(GTree) held = g_tree_new(by_start);
    const rig_recording *recording = &rig_builder_trace(device->builder)->recording;
    for (size_t i = 0; i < recording->segments.count; i++) {
        const rig_start_segment *segment = &recording->segments.items[i];
        insert(held, segment->address, segment->address + segment->bytes);
    }
    for (size_t i = 0; i < device->history.count; i++) {
        const snapshot_entry *entry = snapshot_entry_at(device, i);
        span memory = {entry->address, entry->address + entry->bytes};
        if ((snapshot_grows(entry) && !take(held, memory)) ||
            (snapshot_releases(entry) && !give_back(held, memory)))
            return rig_bad_input(error,
                                 "entry %zu: the snapshot contradicts itself: the memory at "
                                 "0x%" PRIx64 " is %s",
                                 i, entry->address,
                                 snapshot_grows(entry) ? "reserved twice" : "not reserved");
    }
    return true;
}
