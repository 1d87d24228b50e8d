/* The checker's own books: what memory an allocator holds, which blocks are live in it, and which
 * freed bytes a stream may still use. An entry that breaks a rule is a finding (guard.h). */
#ifndef ALLOCRIG_STRESS_LEDGER_H
#define ALLOCRIG_STRESS_LEDGER_H

#include "base/spans.h"
#include "stress/order.h"

#include <inttypes.h>

/* For messages: a size and an address. */
#define RIG_PLACE "%" PRIu64 " bytes at 0x%" PRIx64
#define RIG_PLACE_OF(extent) (extent)->end - (extent)->start, (extent)->start

/* A live block or, once it is freed, what is left of it that nothing has reused. */
typedef struct {
    rig_extent extent;
    bool live;
    rig_stream late_stream; /* Another stream that uses it; otherwise its own. */
    rig_stream free_stream; /* The stream that its free named. It may stand in for its own. */
    uint64_t freed_time;
    rig_origin origin;
    void *handle; /* The allocator's. */
} rig_tenant;

/* It must not be moved. */
typedef struct {
    bool sees_memory;   /* The blocks come from the target. */
    bool knows_streams; /* It has `use_on_stream`. */
    rig_order order;
    rig_spans tenants;
    rig_spans memory; /* Regions, and pages where they are mapped. */
    rig_spans ranges;
    GHashTable *mapped_pages; /* One mapping of each, by serial. */
    uint64_t extra_mappings;  /* Of pages that are mapped more than once. */
    RIG_ARRAY(rig_tenant *) every_tenant, spare_tenants;
    uint64_t live_blocks, live_bytes; /* At the sizes granted. */
    uint64_t reserved_bytes, pages, range_count;
} rig_ledger;

void rig_ledger_init(rig_ledger *ledger, const rig_allocator_table *table);
void rig_ledger_clear(rig_ledger *ledger);

/* Takes in a driver call that was carried out. */
void rig_ledger_see(rig_ledger *ledger, const rig_call *call);

rig_tenant *rig_ledger_admit(rig_ledger *ledger, const rig_block *block, const rig_origin *origin);
/* The tenant is the ledger's again afterwards. */
void rig_ledger_dismiss(rig_ledger *ledger, rig_tenant *tenant, rig_stream stream);

/* Says whether the bytes lie in one region, or in mapped pages without a gap. */
bool rig_ledger_holds(const rig_ledger *ledger, const rig_extent *extent);
/* Returns the first live block that has any of these bytes, or NULL. */
const rig_tenant *rig_ledger_live_in(const rig_ledger *ledger, const rig_extent *extent);

static inline rig_block rig_tenant_block(const rig_tenant *tenant) {
    return (rig_block){tenant->extent.start, tenant->extent.end - tenant->extent.start,
                       tenant->handle};
}

#endif
