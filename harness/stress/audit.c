#include "stress/audit.h"

#include "stress/guard.h"

static void expect_at_most(const char *name, uint64_t bytes, const char *bound_name,
                           uint64_t bound_bytes) {
    if (bytes != RIG_UNKNOWN && bytes > bound_bytes)
        rig_found(RIG_FOUND_WRONG_FIGURES, "it reports %s %" PRIu64 ", but %s is only %" PRIu64,
                  name, bytes, bound_name, bound_bytes);
}

void rig_audit_figures(const rig_ledger *ledger, const rig_allocator_figures *figures) {
    if (ledger->sees_memory)
        expect_at_most("free_bytes", figures->free_bytes, "reserved less allocated",
                       ledger->reserved_bytes - ledger->live_bytes);
    expect_at_most("largest_free_bytes", figures->largest_free_bytes, "free_bytes",
                   figures->free_bytes);
    expect_at_most("stranded_bytes", figures->stranded_bytes, "free_bytes", figures->free_bytes);
}

typedef struct {
    const rig_ledger *ledger;
    rig_extent unfilled; /* Of the latest segment. */
    uint64_t spans, segment_bytes, used_bytes, free_bytes;
} walk_state;

static void expect_filled(const walk_state *walk) {
    if (walk->unfilled.start != walk->unfilled.end)
        rig_found(RIG_FOUND_WRONG_FIGURES, "its walk has no span for the " RIG_PLACE,
                  RIG_PLACE_OF(&walk->unfilled));
}

static void visit_segment(walk_state *walk, const rig_extent *extent) {
    expect_filled(walk);
    if (extent->start != extent->end && !rig_ledger_holds(walk->ledger, extent))
        rig_found(RIG_FOUND_WRONG_FIGURES,
                  "its walk has a segment of " RIG_PLACE " that the target does not know",
                  RIG_PLACE_OF(extent));
    walk->unfilled = *extent;
    walk->segment_bytes += extent->end - extent->start;
}

static void visit(void *context, const rig_span *span) {
    walk_state *walk = context;
    const rig_extent extent = {span->address, span->address + span->bytes};
    walk->spans++;
    if (span->kind == RIG_SPAN_SEGMENT) {
        visit_segment(walk, &extent);
        return;
    }
    if (extent.start != walk->unfilled.start || span->bytes > walk->unfilled.end - extent.start)
        rig_found(RIG_FOUND_WRONG_FIGURES,
                  "its walk has a span of " RIG_PLACE ", where its segment has " RIG_PLACE " left",
                  RIG_PLACE_OF(&extent), RIG_PLACE_OF(&walk->unfilled));
    walk->unfilled.start = extent.end;

    const rig_tenant *tenant = rig_ledger_live_in(walk->ledger, &extent);
    if (tenant && span->kind != RIG_SPAN_USED)
        rig_found(RIG_FOUND_WRONG_FIGURES,
                  "its walk shows " RIG_PLACE " as freed, but the block of " RIG_PLACE " is live",
                  RIG_PLACE_OF(&extent), RIG_PLACE_OF(&tenant->extent));
    if (!tenant && span->kind == RIG_SPAN_USED)
        rig_found(RIG_FOUND_LEAK,
                  "its walk shows " RIG_PLACE " as used, but no block is live there",
                  RIG_PLACE_OF(&extent));
    walk->used_bytes += span->kind == RIG_SPAN_USED ? span->bytes : 0;
    walk->free_bytes += span->kind == RIG_SPAN_FREE ? span->bytes : 0;
}

static void expect_sum(const char *name, uint64_t bytes, bool agrees, const char *other_name,
                       uint64_t other_bytes) {
    if (!agrees)
        rig_found(RIG_FOUND_WRONG_FIGURES,
                  "the %s of its walk add up to %" PRIu64 " bytes, but %s %" PRIu64, name, bytes,
                  other_name, other_bytes);
}

uint64_t rig_audit_walk(const rig_ledger *ledger, const rig_allocator_table *table,
                        rig_allocator *allocator, const rig_allocator_figures *figures) {
    walk_state walk = {.ledger = ledger};
    table->walk(allocator, visit, &walk);
    expect_filled(&walk);
    /* A page may be held without an address, or with two, so only regions must add up. */
    bool paged = ledger->pages > 0;
    expect_sum("segments", walk.segment_bytes,
               paged || walk.segment_bytes == ledger->reserved_bytes, "the target counts",
               ledger->reserved_bytes);
    expect_sum("used spans", walk.used_bytes, walk.used_bytes >= ledger->live_bytes,
               "the live blocks to", ledger->live_bytes);
    expect_sum("free spans", walk.free_bytes,
               paged || figures->free_bytes == RIG_UNKNOWN ||
                   walk.free_bytes == figures->free_bytes,
               "it reports free_bytes", figures->free_bytes);
    return walk.spans;
}
