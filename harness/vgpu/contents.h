/* The bytes in device memory, as far as they are known, by physical offset.
 *
 * No kernel runs, so only what the host has put there is known. It is kept in a sparse file, and so
 * costs no host memory. Where a kernel may have written since, it is kept as a guess. */
#ifndef ALLOCRIG_VGPU_CONTENTS_H
#define ALLOCRIG_VGPU_CONTENTS_H

#include "vgpu/vgpu.h"

/* What a stretch of memory holds. Flags, as a stretch can hold several. */
enum { VGPU_HOLDS_KNOWN = 1, VGPU_HOLDS_GUESS = 2, VGPU_HOLDS_NOTHING = 4 };

unsigned vgpu_contents_state(uint64_t offset, uint64_t bytes);
/* Returns the byte that the whole stretch is known to be filled with, or -1. */
int vgpu_contents_fill_byte(uint64_t offset, uint64_t bytes);
/* Leaves `data` as it is where there is nothing. */
void vgpu_contents_load(uint64_t offset, uint64_t bytes, void *data);

/* Keeps nothing if the disk is full, or if large copies have taken their share of it. */
void vgpu_contents_store(uint64_t offset, uint64_t bytes, const void *data);
void vgpu_contents_fill(uint64_t offset, uint64_t bytes, unsigned char byte);
void vgpu_contents_copy(uint64_t offset, uint64_t bytes, uint64_t from);
void vgpu_contents_forget(uint64_t offset, uint64_t bytes);

/* Turns what is known into a guess. */
void vgpu_contents_doubt(uint64_t offset, uint64_t bytes);
void vgpu_contents_doubt_all(void);

#endif
