/* A trace in a form that is easy to edit: steps that make no sense where they stand, such as the
 * free of a block that was never allocated, are left out when it becomes a trace. */
#ifndef ALLOCRIG_STRESS_DRAFT_H
#define ALLOCRIG_STRESS_DRAFT_H

#include "trace/trace.h"

typedef struct {
    uint64_t bytes;  /* Of ALLOC. */
    uint32_t block;  /* Any small number. Each ALLOC has its own. */
    uint16_t stream; /* Of ALLOC and FREE_LATE. */
    uint16_t thread;
    uint8_t kind; /* ALLOC, FREE, FREE_LATE, COMPLETE, FLUSH or RETIRE_POOL. */
    uint8_t pool; /* Of ALLOC and RETIRE_POOL. */
    uint8_t alignment_bits;
} rig_step;

typedef RIG_ARRAY(rig_step) rig_draft;

static inline void rig_draft_clear(rig_draft *draft) {
    rig_array_clear(draft);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(rig_draft, rig_draft_clear)

/* Returns the sealed trace, and drops from the draft the steps that it left out. */
rig_trace *rig_draft_seal(rig_draft *draft, GError **error);

/* Numbers the streams, pools and threads as its sealed trace does, and so as allocators see them.
 */
void rig_draft_renumber(rig_draft *draft, const rig_trace *trace);

#endif
