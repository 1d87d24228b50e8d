/* What the harness tells the `torch` model of a recording that starts late.
 *
 * From 2.12 on, ties go by age, and a snapshot holds no ages. The things that have one, which are
 * the segments or in 2.12 the blocks of the restored start, are its "elders". They are numbered in
 * the order in which `restore` got them. */
#ifndef ALLOCRIG_TORCH_RECORDED_H
#define ALLOCRIG_TORCH_RECORDED_H

#include <allocrig/allocator.h>

/* Settles the ties between elders by the recording. */
typedef struct {
    /* Returns the address that the request in hand got. */
    uint64_t (*recorded_address)(void *context);
    /* Hears that one elder won against another. Returns false if it has heard enough. */
    bool (*is_older)(void *context, uint32_t winner, uint32_t loser);
    void *context;
} torch_guide;

/* These come after the last `restore`. */

size_t torch_count_elders(const rig_allocator *torch);

/* `order` has each elder once, the oldest first. NULL takes them from the highest address down, as
 * the driver tends to hand them out. `guide` may be NULL, and must outlive the allocator. Returns
 * false if the host has no memory. */
bool torch_order_elders(rig_allocator *torch, const uint32_t *order, const torch_guide *guide);

#endif
