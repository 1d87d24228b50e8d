/* The table entries that are the same for every allocator whose struct begins with a rig_heap. */
#ifndef ALLOCRIG_PARTS_POLICY_H
#define ALLOCRIG_PARTS_POLICY_H

#include "heap.h"

/* Makes a struct of `bytes` that is all zeroes but for its heap. */
rig_status rig_policy_create(const rig_allocator_setup *setup, size_t bytes,
                             rig_allocator **allocator);
void rig_policy_destroy(rig_allocator *allocator);
void rig_policy_measure(rig_allocator *allocator, rig_allocator_figures *figures);
void rig_policy_walk(rig_allocator *allocator, rig_span_visitor *visit, void *context);

/* Fills in the message, and returns RIG_INVALID. */
rig_status rig_refuse(rig_message *why, const char *reason);

/* Serves a request for 0 bytes, with a block whose handle is NULL. */
static inline rig_status rig_grant_nothing(rig_block *block) {
    *block = (rig_block){0};
    return RIG_OK;
}

static inline uint64_t rig_min(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static inline uint64_t rig_max(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

/* The number must not be 0. */
static inline unsigned rig_floor_log2(uint64_t number) {
    return 63 - (unsigned)__builtin_clzll(number);
}

static inline bool rig_is_power_of_two(uint64_t number) {
    return number && !(number & (number - 1));
}

/* As rig_round_up, without a division, for a step that is a power of two. */
static inline uint64_t rig_align_up(uint64_t bytes, uint64_t step) {
    return (bytes + step - 1) & -step;
}

#endif
