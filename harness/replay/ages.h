/* What a history shows of the ages of its elders (torch/recorded.h). */
#ifndef ALLOCRIG_REPLAY_AGES_H
#define ALLOCRIG_REPLAY_AGES_H

#include "trace/trace.h"

/* All zeroes knows nothing. */
typedef struct {
    rig_map known;             /* The pairs, as a set. */
    RIG_ARRAY(uint64_t) pairs; /* The younger elder in the high half, and the older in the low. */
    uint64_t heard;
    bool overflowed; /* Some pairs were left out, to bound time and memory. */
} rig_ages;

void rig_ages_clear(rig_ages *ages);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(rig_ages, rig_ages_clear)

/* Returns false once it takes no more. */
bool rig_ages_add(rig_ages *ages, uint32_t older, uint32_t younger);

/* Orders `count` elders so that every pair holds, unless the pairs contradict each other. Where
 * they leave a choice, the higher number is the older. Returns false if memory runs out. */
bool rig_ages_order(rig_ages *ages, size_t count, rig_elder_order *order);

#endif
