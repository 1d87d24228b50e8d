/* Works out the regions of a recording that has the addresses of its blocks but no driver calls,
 * as the logs of RMM and BFC do.
 *
 * An allocator asks for a region when a block fits in none that it holds, and puts that block at
 * the new region's start. So each region begins at the first recorded address that lies outside all
 * earlier regions. The inference ends when a region would overlap an earlier one. */
#ifndef ALLOCRIG_TARGET_INFERENCE_H
#define ALLOCRIG_TARGET_INFERENCE_H

#include "parts/first_fit.h"
#include "target/driver.h"

typedef struct {
    const uint64_t *next, *end; /* The recorded addresses not yet looked at. */
    rig_first_fit outside;      /* The addresses that no region holds. */
} rig_inference;

void rig_inference_start(rig_inference *inference, const rig_device_setup *setup);
/* Also frees what it holds. */
void rig_inference_stop(rig_inference *inference);

/* Takes any call. For an ACQUIRE whose address it can infer, sets that and returns true. */
bool rig_inference_follow(rig_inference *inference, rig_call *call);

#endif
