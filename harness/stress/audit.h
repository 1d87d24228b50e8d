/* Compares what an allocator says of itself with the ledger. A difference is a finding. */
#ifndef ALLOCRIG_STRESS_AUDIT_H
#define ALLOCRIG_STRESS_AUDIT_H

#include "stress/ledger.h"

/* Takes constant time. */
void rig_audit_figures(const rig_ledger *ledger, const rig_allocator_figures *figures);

/* Walks the allocator, and compares the spans with `figures` too. Returns how many there are. */
uint64_t rig_audit_walk(const rig_ledger *ledger, const rig_allocator_table *table,
                        rig_allocator *allocator, const rig_allocator_figures *figures);

#endif
