/* Copies, for the calls that make one on the way. */
#ifndef ALLOCRIG_VGPU_COPY_H
#define ALLOCRIG_VGPU_COPY_H

#include "vgpu/vgpu.h"

/* As cudaMemcpyAsync. */
int vgpu_copy(uint64_t to, uint64_t from, size_t bytes, int direction, vgpu_stream *stream);

#endif
