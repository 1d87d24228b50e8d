/* Hands out a recording's own addresses, for as long as the driver calls match the recorded ones.
 */
#ifndef ALLOCRIG_TARGET_SCRIPT_H
#define ALLOCRIG_TARGET_SCRIPT_H

#include "target/driver.h"

typedef struct {
    const rig_recording *recording; /* NULL once the calls have diverged. */
    size_t next_segment;            /* The starting segments come first, when they are restored. */
    size_t next_call;
    uint64_t mapped_bytes; /* Of the recorded mapping that is under way, page by page. */
} rig_script;

void rig_script_start(rig_script *script, const rig_device_setup *setup);

/* Takes any call. For an ACQUIRE or RESERVE_RANGE that matches, sets the address and returns true.
 */
bool rig_script_follow(rig_script *script, rig_call *call);

static inline void rig_script_stop(rig_script *script) {
    script->recording = NULL;
}

#endif
