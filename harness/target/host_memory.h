/* This machine's memory, as Linux manages it. */
#ifndef ALLOCRIG_TARGET_HOST_MEMORY_H
#define ALLOCRIG_TARGET_HOST_MEMORY_H

#include <stdint.h>

/* How much more this process can touch without swapping or being killed: the least of what the
 * machine, its control groups and its resource limits leave. */
uint64_t rig_available_host_bytes(void);

/* Makes each page of a span resident, as a write would, but leaves its bytes as they are. */
void rig_touch_pages(uint64_t address, uint64_t bytes, uint64_t page_bytes);

#endif
