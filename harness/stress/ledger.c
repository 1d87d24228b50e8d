#include "stress/ledger.h"

#include "stress/guard.h"

/* A region, or one mapping of a page. */
typedef struct holding {
    rig_extent extent;
    uint64_t page;         /* Its serial, or 0 for a region. */
    struct holding *alias; /* A ring of the page's mappings. */
} holding;

void rig_ledger_init(rig_ledger *ledger, const rig_allocator_table *table) {
    *ledger = (rig_ledger){.sees_memory = table->kind != RIG_KIND_NATIVE,
                           .knows_streams = table->use_on_stream != NULL,
                           .mapped_pages = g_hash_table_new(NULL, NULL)};
    rig_order_init(&ledger->order);
    rig_spans_init(&ledger->tenants);
    rig_spans_init(&ledger->memory);
    rig_spans_init(&ledger->ranges);
}

void rig_ledger_clear(rig_ledger *ledger) {
    rig_order_clear(&ledger->order);
    rig_spans_clear(&ledger->tenants, NULL);
    rig_spans_clear(&ledger->memory, g_free);
    rig_spans_clear(&ledger->ranges, g_free);
    g_hash_table_unref(ledger->mapped_pages);
    for (size_t i = 0; i < ledger->every_tenant.count; i++)
        g_free(ledger->every_tenant.items[i]);
    rig_array_clear(&ledger->every_tenant);
    rig_array_clear(&ledger->spare_tenants);
}

static rig_tenant *new_tenant(rig_ledger *ledger) {
    if (ledger->spare_tenants.count)
        return ledger->spare_tenants.items[--ledger->spare_tenants.count];
    rig_tenant *tenant = rig_guard_new(sizeof *tenant);
    rig_guard_need(rig_array_push(&ledger->every_tenant, tenant) &&
                   rig_array_reserve(&ledger->spare_tenants, ledger->every_tenant.count));
    return tenant;
}

static void forget_tenant(rig_ledger *ledger, rig_tenant *tenant) {
    if (tenant->extent.start < tenant->extent.end)
        rig_spans_remove(&ledger->tenants, &tenant->extent);
    ledger->spare_tenants.items[ledger->spare_tenants.count++] = tenant;
}

static void insert(rig_spans *spans, rig_extent *extent) {
    rig_guard_need(rig_spans_insert(spans, extent));
}

/* Takes the bytes out of the freed tenants from `first` on, and leaves the rest of each. Returns
 * the one that ended where they do, which stays in the set, or NULL. */
static rig_tenant *clear_out(rig_ledger *ledger, rig_extent *first, const rig_extent *bytes) {
    for (rig_extent *at = first, *next; at->start < bytes->end; at = next) {
        next = at->next;
        if (at->start < bytes->start) {
            rig_tenant *below = new_tenant(ledger);
            *below = *(rig_tenant *)at;
            below->extent.end = at->start = bytes->start;
            insert(&ledger->tenants, &below->extent);
        }
        if (at->end == bytes->end)
            return (rig_tenant *)at;
        if (at->end > bytes->end)
            at->start = bytes->end;
        else
            forget_tenant(ledger, (rig_tenant *)at);
    }
    return NULL;
}

/* Returns a stream whose work on a freed tenant `observer` may overtake, or else RIG_HOST. */
static rig_stream overtaken_stream(const rig_ledger *ledger, const rig_tenant *tenant,
                                   rig_stream observer) {
    const rig_order *order = &ledger->order;
    rig_stream own = tenant->origin.stream;
    if (!rig_order_follows(order, observer, own, tenant->freed_time) &&
        !rig_order_follows(order, observer, tenant->free_stream, tenant->freed_time))
        return own;
    bool safe = tenant->late_stream == own ||
                rig_order_follows(order, observer, tenant->late_stream, tenant->freed_time);
    return safe ? RIG_HOST : tenant->late_stream;
}

/* Checks that `block` may have `bytes`: its own, or the same memory at another address. Returns the
 * first tenant that ends above their start. */
static rig_extent *check_vacant(const rig_ledger *ledger, const rig_extent *bytes,
                                const rig_extent *block, rig_stream stream) {
    const char *how = bytes == block ? "" : ", through a page that is mapped twice";
    bool ordered = ledger->knows_streams || ledger->order.uses_fences;
    rig_extent *first = rig_spans_from(&ledger->tenants, bytes->start);
    for (const rig_extent *at = first; at->start < bytes->end; at = at->next) {
        const rig_tenant *tenant = (const rig_tenant *)at;
        if (tenant->live)
            rig_found(RIG_FOUND_OVERLAP,
                      "the new block of " RIG_PLACE " overlaps the live block of " RIG_PLACE "%s",
                      RIG_PLACE_OF(block), RIG_PLACE_OF(at), how);
        rig_stream user = ordered ? overtaken_stream(ledger, tenant, stream) : RIG_HOST;
        if (user != RIG_HOST)
            rig_found(RIG_FOUND_EARLY_REUSE,
                      "stream %u got " RIG_PLACE " while work on stream %u may still use the "
                      "freed " RIG_PLACE "%s",
                      stream, RIG_PLACE_OF(block), user, RIG_PLACE_OF(at), how);
    }
    return first;
}

bool rig_ledger_holds(const rig_ledger *ledger, const rig_extent *extent) {
    const holding *at = (const holding *)rig_spans_from(&ledger->memory, extent->start);
    if (at->extent.start > extent->start || extent->end == UINT64_MAX)
        return false;
    while (at->extent.end < extent->end) {
        const holding *next = (const holding *)at->extent.next;
        if (next->extent.start != at->extent.end || !at->page || !next->page)
            return false;
        at = next;
    }
    return true;
}

static void check_aliases(const rig_ledger *ledger, const rig_extent *block, rig_stream stream) {
    for (const rig_extent *at = rig_spans_from(&ledger->memory, block->start);
         at->start < block->end; at = at->next) {
        const holding *mapping = (const holding *)at;
        for (const holding *alias = mapping->alias; alias != mapping; alias = alias->alias) {
            uint64_t shift = alias->extent.start - at->start;
            rig_extent same = {MAX(block->start, at->start) + shift,
                               MIN(block->end, at->end) + shift};
            check_vacant(ledger, &same, block, stream);
        }
    }
}

static rig_tenant *move_in(rig_ledger *ledger, const rig_extent *bytes, rig_stream stream) {
    if (bytes->end < bytes->start || bytes->end == UINT64_MAX ||
        (ledger->sees_memory && !rig_ledger_holds(ledger, bytes)))
        rig_found(RIG_FOUND_UNMAPPED,
                  "the new block of " RIG_PLACE " lies neither in one region nor in mapped pages",
                  RIG_PLACE_OF(bytes));
    rig_tenant *tenant = clear_out(ledger, check_vacant(ledger, bytes, bytes, stream), bytes);
    if (!tenant) {
        tenant = new_tenant(ledger);
        tenant->extent = *bytes;
        insert(&ledger->tenants, &tenant->extent);
    }
    tenant->extent.start = bytes->start;
    return tenant;
}

rig_tenant *rig_ledger_admit(rig_ledger *ledger, const rig_block *block, const rig_origin *origin) {
    rig_extent bytes = {block->address, block->address + block->bytes};
    rig_tenant *tenant =
        block->bytes ? move_in(ledger, &bytes, origin->stream) : new_tenant(ledger);
    if (block->bytes == 0)
        tenant->extent = bytes;
    tenant->live = true;
    tenant->late_stream = origin->stream;
    tenant->origin = *origin;
    tenant->handle = block->handle;
    ledger->live_blocks++;
    ledger->live_bytes += block->bytes;
    /* Last, as a block can overlap itself. */
    if (block->bytes && ledger->extra_mappings)
        check_aliases(ledger, &bytes, origin->stream);
    return tenant;
}

void rig_ledger_dismiss(rig_ledger *ledger, rig_tenant *tenant, rig_stream stream) {
    uint64_t bytes = tenant->extent.end - tenant->extent.start;
    rig_stream own = tenant->origin.stream;
    tenant->live = false;
    tenant->free_stream = tenant->late_stream == own ? stream : own;
    tenant->freed_time = ledger->order.now;
    ledger->live_blocks--;
    ledger->live_bytes -= bytes;
    if (bytes == 0 || !ledger->sees_memory)
        forget_tenant(ledger, tenant);
}

const rig_tenant *rig_ledger_live_in(const rig_ledger *ledger, const rig_extent *extent) {
    for (const rig_extent *at = rig_spans_from(&ledger->tenants, extent->start);
         at->start < extent->end; at = at->next) {
        if (((const rig_tenant *)at)->live)
            return (const rig_tenant *)at;
    }
    return NULL;
}

static holding *hold(rig_spans *spans, const rig_extent *extent, uint64_t page) {
    holding *held = rig_guard_new(sizeof *held);
    *held = (holding){*extent, page, held};
    insert(spans, &held->extent);
    return held;
}

/* Takes out of the set, for the caller to free, the holding that a call gives back. */
static holding *let_go(rig_spans *spans, const rig_extent *extent, uint64_t page,
                       const char *verb) {
    holding *held = (holding *)rig_spans_from(spans, extent->start);
    if (held->extent.start != extent->start || held->extent.end != extent->end ||
        held->page != page)
        rig_found(RIG_FOUND_MISUSE, "it %s " RIG_PLACE ", which is not what it holds there", verb,
                  RIG_PLACE_OF(extent));
    rig_spans_remove(spans, &held->extent);
    return held;
}

/* Checks that nothing needs memory which is going away, and forgets who had it. */
static void vacate(rig_ledger *ledger, const rig_extent *bytes, const char *verb) {
    rig_extent *first = rig_spans_from(&ledger->tenants, bytes->start);
    for (const rig_extent *at = first; at->start < bytes->end; at = at->next) {
        const rig_tenant *tenant = (const rig_tenant *)at;
        if (tenant->live)
            rig_found(RIG_FOUND_UNMAPPED, "it %s " RIG_PLACE " under the live block of " RIG_PLACE,
                      verb, RIG_PLACE_OF(bytes), RIG_PLACE_OF(at));
        rig_stream user = overtaken_stream(ledger, tenant, RIG_HOST);
        if (user != RIG_HOST)
            rig_found(RIG_FOUND_EARLY_UNMAP,
                      "it %s " RIG_PLACE
                      " while work on stream %u may still use the freed " RIG_PLACE,
                      verb, RIG_PLACE_OF(bytes), user, RIG_PLACE_OF(at));
    }
    rig_tenant *last = clear_out(ledger, first, bytes);
    if (last)
        forget_tenant(ledger, last);
}

static bool has_memory_in(const rig_ledger *ledger, const rig_extent *extent) {
    return rig_spans_from(&ledger->memory, extent->start)->start < extent->end;
}

static void map(rig_ledger *ledger, const rig_extent *extent, uint64_t page) {
    const rig_extent *range = rig_spans_from(&ledger->ranges, extent->start);
    if (range->start > extent->start || range->end < extent->end || extent->end < extent->start)
        rig_found(RIG_FOUND_MISUSE, "it mapped " RIG_PLACE " outside its ranges",
                  RIG_PLACE_OF(extent));
    if (has_memory_in(ledger, extent))
        rig_found(RIG_FOUND_MISUSE, "it mapped " RIG_PLACE " over another page",
                  RIG_PLACE_OF(extent));
    holding *mapping = hold(&ledger->memory, extent, page);
    holding *other = g_hash_table_lookup(ledger->mapped_pages, GSIZE_TO_POINTER(page));
    if (other) {
        mapping->alias = other->alias;
        other->alias = mapping;
        ledger->extra_mappings++;
    } else {
        g_hash_table_insert(ledger->mapped_pages, GSIZE_TO_POINTER(page), mapping);
    }
}

static void unmap(rig_ledger *ledger, const rig_extent *extent, uint64_t page) {
    g_autofree holding *mapping = let_go(&ledger->memory, extent, page, "unmapped");
    vacate(ledger, extent, "unmapped");
    if (mapping->alias == mapping) {
        g_hash_table_remove(ledger->mapped_pages, GSIZE_TO_POINTER(page));
        return;
    }
    holding *before = mapping->alias;
    while (before->alias != mapping)
        before = before->alias;
    before->alias = mapping->alias;
    g_hash_table_insert(ledger->mapped_pages, GSIZE_TO_POINTER(page), before);
    ledger->extra_mappings--;
}

void rig_ledger_see(rig_ledger *ledger, const rig_call *call) {
    rig_order_see(&ledger->order, call);
    const rig_extent extent = {call->address, call->address + call->bytes};
    switch (call->kind) {
    case RIG_CALL_ACQUIRE:
        hold(&ledger->memory, &extent, 0);
        ledger->reserved_bytes += call->bytes;
        break;
    case RIG_CALL_RELEASE:
        g_free(let_go(&ledger->memory, &extent, 0, "released"));
        vacate(ledger, &extent, "released");
        ledger->reserved_bytes -= call->bytes;
        break;
    case RIG_CALL_RESERVE_RANGE:
        hold(&ledger->ranges, &extent, 0);
        ledger->range_count++;
        break;
    case RIG_CALL_DROP_RANGE:
        g_free(let_go(&ledger->ranges, &extent, 0, "dropped a range of"));
        if (has_memory_in(ledger, &extent))
            rig_found(RIG_FOUND_MISUSE, "it dropped a range that still has a page mapped");
        ledger->range_count--;
        break;
    case RIG_CALL_CREATE_PAGE:
        ledger->pages++;
        ledger->reserved_bytes += call->bytes;
        break;
    case RIG_CALL_DESTROY_PAGE:
        if (g_hash_table_contains(ledger->mapped_pages, GSIZE_TO_POINTER(call->serial)))
            rig_found(RIG_FOUND_MISUSE, "it destroyed a page that is still mapped");
        ledger->pages--;
        ledger->reserved_bytes -= call->bytes;
        break;
    case RIG_CALL_MAP:
        map(ledger, &extent, call->serial);
        break;
    case RIG_CALL_UNMAP:
        unmap(ledger, &extent, call->serial);
        break;
    default:
        break;
    }
}
