/* The contents of device memory, by address. Addresses with nothing behind them are passed over. */
#ifndef ALLOCRIG_VGPU_DATA_H
#define ALLOCRIG_VGPU_DATA_H

#include "vgpu/contents.h"

/* As in contents.h. */
unsigned vgpu_data_state(uint64_t address, uint64_t bytes);
int vgpu_data_fill_byte(uint64_t address, uint64_t bytes);
void vgpu_data_load(uint64_t address, uint64_t bytes, void *data);
void vgpu_data_store(uint64_t address, uint64_t bytes, const void *data);
void vgpu_data_fill(uint64_t address, uint64_t bytes, unsigned char byte);
void vgpu_data_copy(uint64_t address, uint64_t bytes, uint64_t from);
void vgpu_data_forget(uint64_t address, uint64_t bytes);
void vgpu_data_doubt(uint64_t address, uint64_t bytes);

#endif
