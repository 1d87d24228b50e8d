/* trace_plot's filter_freed leaves out every block that the history both allocates and frees, and
 * the page does not say so. What remains is then a history that PyTorch could not have made. */
#include "trace/formats/snapshot/reader.h"

static bool is_free(const snapshot_entry *entry) {
    return entry->action == ACTION_FREE_REQUESTED || entry->action == ACTION_FREE_COMPLETED;
}

static bool find_pair(const snapshot_device *device, bool *found, GError **error) {
    rig_map allocated = {0};
    bool done = true;
    for (size_t i = 0; done && !*found && i < device->history.count; i++) {
        const snapshot_entry *entry = snapshot_entry_at(device, i);
        *found = is_free(entry) && rig_map_get(&allocated, entry->address) != RIG_ABSENT;
        done = entry->action != ACTION_ALLOC || rig_map_put(&allocated, entry->address, 0);
    }
    rig_map_clear(&allocated);
    return done || rig_no_memory(error);
}

static size_t count_of(const snapshot_device *device, snapshot_action action) {
    size_t count = 0;
    for (size_t i = 0; i < device->history.count; i++)
        count += snapshot_entry_at(device, i)->action == action;
    return count;
}

/* PyTorch grows only for a request, whose block starts no later than the new memory does. */
static bool grows_for_nothing(const snapshot_device *device) {
    const snapshot_entry *request = NULL;
    for (size_t i = device->history.count; i--;) {
        const snapshot_entry *entry = snapshot_entry_at(device, i);
        if (entry->action == ACTION_ALLOC || entry->action == ACTION_OOM)
            request = entry;
        if (!snapshot_grows(entry) || (request && request->action == ACTION_OOM))
            continue;
        if (!request || request->address > entry->address ||
            (entry->action == ACTION_SEGMENT_ALLOC && request->address != entry->address))
            return true;
    }
    return false;
}

static int against_end(const void *address, const void *item) {
    const snapshot_block *block = item;
    return rig_compare(*(const uint64_t *)address, block->address + block->bytes);
}

/* A block is cut from the start of a free one, so only a free can leave room before it. */
static bool leaves_a_hole(const snapshot_device *device) {
    for (size_t i = 0; device->blocks.count && i < device->history.count; i++) {
        const snapshot_entry *entry = snapshot_entry_at(device, i);
        const snapshot_segment *segment =
            entry->action == ACTION_ALLOC ? snapshot_segment_holding(device, entry->address) : NULL;
        if (segment && segment->address != entry->address &&
            !bsearch(&entry->address, device->blocks.items, device->blocks.count,
                     sizeof(snapshot_block), against_end))
            return true;
    }
    return false;
}

bool snapshot_check_unfiltered(const snapshot_device *device, GError **error) {
    bool has_pair = false;
    if (!find_pair(device, &has_pair, error))
        return false;
    /* Of the free of a block that is older than the history, the filter keeps only the request. */
    size_t requests = count_of(device, ACTION_FREE_REQUESTED);
    size_t completions = count_of(device, ACTION_FREE_COMPLETED);
    bool filtered = !has_pair &&
                    (requests > completions + device->pending_blocks || grows_for_nothing(device) ||
                     (requests + completions == 0 && leaves_a_hole(device)));
    return !filtered || rig_bad_input(error, "the page lacks the blocks that were freed; write it "
                                             "without filter_freed, or give the snapshot itself");
}
