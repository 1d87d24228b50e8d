/* The virtual GPU for a real allocator on a simulated target: the few CUDA calls that an allocator
 * makes, each passed straight to a rig_target, which does all the counting and placing.
 *
 * An allocator is timed through these calls, so they take no lock and check nothing. One thread
 * calls at a time, as on any simulated target. */
#ifndef ALLOCRIG_VGPU_ON_TARGET_H
#define ALLOCRIG_VGPU_ON_TARGET_H

#include "vgpu/vgpu.h"

#include <allocrig/target.h>

extern rig_target *vgpu_target;
/* The first target's size stays the device's, as an allocator may ask for it only once. */
extern uint64_t vgpu_total_bytes;

/* Sends all calls to the target, or with NULL lets go of the last one. */
__attribute__((visibility("default"))) void allocrig_vgpu_attach(rig_target *target);

/* Each destroys what is left of its kind on the target. */
void vgpu_drop_fences(void);
void vgpu_drop_regions(void);

#endif
