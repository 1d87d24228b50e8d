/* Marks the start, middle and end of a block's memory, to see later whether anything wrote there.
 * The device must have bytes. A copy that fails is left for rig_device_check to report. */
#ifndef ALLOCRIG_STRESS_STAMP_H
#define ALLOCRIG_STRESS_STAMP_H

#include "target/device.h"

void rig_stamp_write(rig_device *device, const rig_block *block);
/* A change is a finding (guard.h). */
void rig_stamp_check(rig_device *device, const rig_block *block);

#endif
