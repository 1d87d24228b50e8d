/* The gaps in a one-dimensional space, searched for the lowest one that is large enough.
 *
 * It is an address tree that makes its own records, for users that have no chunks. Every call takes
 * an expected O(log n). */
#ifndef ALLOCRIG_PARTS_FIRST_FIT_H
#define ALLOCRIG_PARTS_FIRST_FIT_H

#include <stdbool.h>
#include <stdint.h>

/* All zeroes has no gaps. */
typedef struct {
    struct rig_chunk *root;
    struct rig_chunk *spare;
    uint64_t nodes_made;
} rig_first_fit;

void rig_first_fit_clear(rig_first_fit *gaps);

/* Adds a gap and merges it with those that it touches. False if the host has no memory for it. */
bool rig_first_fit_give(rig_first_fit *gaps, uint64_t offset, uint64_t bytes);

/* Takes the low end of the lowest gap that holds `bytes`. False if there is none. */
bool rig_first_fit_take(rig_first_fit *gaps, uint64_t bytes, uint64_t *offset);

/* Takes exactly this span. False if no gap holds it, or the host has no memory for it. */
bool rig_first_fit_take_at(rig_first_fit *gaps, uint64_t offset, uint64_t bytes);

/* Says whether an offset lies in a gap. */
bool rig_first_fit_holds(const rig_first_fit *gaps, uint64_t offset);

/* Returns the size of the largest gap, or 0. */
uint64_t rig_first_fit_largest(const rig_first_fit *gaps);

#endif
