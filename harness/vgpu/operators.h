/* What the hook in a Python program knows, and a bare kernel launch does not show: where PyTorch's
 * operators begin and end. The hook sees to an operator's results, so a kernel inside one casts
 * doubt on little. scripts/python/dry_run/_allocrig_dry_run/device.py is the other side. */
#ifndef ALLOCRIG_VGPU_OPERATORS_H
#define ALLOCRIG_VGPU_OPERATORS_H

#include "vgpu/vgpu.h"

/* Casts doubt on all that a kernel, launched now, may write. */
void vgpu_kernel_runs(void);
/* Notes a write to the device, which a later kernel of the same operator may overwrite. */
void vgpu_operator_wrote(uint64_t address, uint64_t bytes);
/* Notes a copy to the host of what was never computed, and may put a better guess there. */
void vgpu_guess_was_read(void *data, uint64_t bytes);

#endif
