#include "trace/ledger.h"

/* PyTorch serves requests up to this size from segments of their own. */
#define SMALL_REQUEST_BYTES RIG_MIB

/* The address range in which one stream's pool maps its pages. */
typedef struct {
    uint64_t address, mapped_bytes;
} range;

typedef struct {
    const rig_trace *trace;
    GTree *held;        /* Of rig_start_segment, by address. */
    GHashTable *ranges; /* By range_key. */
} ledger;

static int by_address(const void *a, const void *b, G_GNUC_UNUSED void *unused) {
    return rig_compare(((const rig_start_segment *)a)->address,
                       ((const rig_start_segment *)b)->address);
}

static range *range_of(ledger *books, const rig_start_segment *segment) {
    const rig_origin *origin = &books->trace->origins.items[segment->origin];
    uint64_t range_key =
        (uint64_t)origin->pool << 33 | (uint64_t)origin->stream << 1 | segment->small;
    range *found = g_hash_table_lookup(books->ranges, &range_key);
    if (!found) {
        found = g_new0(range, 1);
        g_hash_table_insert(books->ranges, g_memdup2(&range_key, sizeof range_key), found);
    }
    return found;
}

static void hold(ledger *books, rig_start_segment segment) {
    if (segment.range_address) {
        range *owner = range_of(books, &segment);
        owner->address = segment.range_address;
        owner->mapped_bytes += segment.bytes;
    }
    g_tree_replace(books->held, g_memdup2(&segment, sizeof segment), NULL);
}

/* Returns the highest segment that overlaps the span, or NULL. */
static const rig_start_segment *overlapping(ledger *books, uint64_t address, uint64_t end) {
    GTreeNode *above = g_tree_lower_bound(books->held, &(rig_start_segment){end});
    GTreeNode *node = above ? g_tree_node_previous(above) : g_tree_node_last(books->held);
    const rig_start_segment *segment = node ? g_tree_node_key(node) : NULL;
    return segment && segment->address + segment->bytes > address ? segment : NULL;
}

static void give_up(ledger *books, uint64_t address, uint64_t end) {
    for (const rig_start_segment *found; (found = overlapping(books, address, end));) {
        rig_start_segment below = *found;
        rig_start_segment above = *found;
        g_tree_remove(books->held, &below);
        if (below.range_address)
            range_of(books, &below)->mapped_bytes -= below.bytes;
        if (below.address + below.bytes > end) {
            above.address = end;
            above.bytes = below.address + below.bytes - end;
            hold(books, above);
        }
        if (below.address < address) {
            below.bytes = address - below.address;
            hold(books, below);
        }
    }
}

static void follow(ledger *books, const rig_recorded_call *call) {
    give_up(books, call->address, call->address + call->bytes);
    if (call->kind != RIG_RECORDED_ACQUIRE && call->kind != RIG_RECORDED_MAP)
        return;
    const rig_event *request = &books->trace->events.items[call->event];
    rig_start_segment segment = {call->address, call->bytes, .origin = request->origin,
                                 .small = request->bytes <= SMALL_REQUEST_BYTES};
    if (call->kind == RIG_RECORDED_MAP) {
        /* A range goes when its last page does, and a new one is first mapped at its start. */
        const range *owner = range_of(books, &segment);
        segment.range_address =
            owner->mapped_bytes ? MIN(owner->address, call->address) : call->address;
    }
    hold(books, segment);
}

/* Pages that touch are one segment, since a block can lie across them. */
static bool list_segments(ledger *books, rig_recording *result) {
    rig_start_segment *last = NULL;
    for (GTreeNode *node = g_tree_node_first(books->held); node; node = g_tree_node_next(node)) {
        const rig_start_segment *segment = g_tree_node_key(node);
        if (last && last->range_address && last->range_address == segment->range_address &&
            last->address + last->bytes == segment->address)
            last->bytes += segment->bytes;
        else if (!rig_array_push(&result->segments, *segment))
            return false;
        last = &result->segments.items[result->segments.count - 1];
    }
    return true;
}

bool rig_segments_before(const rig_trace *trace, size_t event, rig_recording *result) {
    const rig_recording *recording = &trace->recording;
    g_autoptr(GTree) held = g_tree_new_full(by_address, NULL, g_free, NULL);
    g_autoptr(GHashTable) ranges =
        g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, g_free);
    ledger books = {trace, held, ranges};
    for (size_t i = 0; i < recording->segments.count; i++)
        hold(&books, recording->segments.items[i]);
    for (size_t i = 0; i < recording->calls.count && recording->calls.items[i].event < event; i++)
        follow(&books, &recording->calls.items[i]);
    return list_segments(&books, result);
}

uint64_t rig_peak_of_segments(const rig_recording *recording) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < recording->segments.count; i++)
        bytes += recording->segments.items[i].bytes;
    uint64_t peak_bytes = bytes;
    for (size_t i = 0; i < recording->calls.count; i++) {
        const rig_recorded_call *call = &recording->calls.items[i];
        bool grows = call->kind == RIG_RECORDED_ACQUIRE || call->kind == RIG_RECORDED_MAP;
        bytes = grows ? bytes + call->bytes : bytes - MIN(bytes, call->bytes);
        peak_bytes = MAX(peak_bytes, bytes);
    }
    return recording->segments.count + recording->calls.count ? peak_bytes : RIG_UNKNOWN;
}
