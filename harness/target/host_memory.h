/* This machine's memory, as Linux manages it. */
#ifndef ALLOCRIG_TARGET_HOST_MEMORY_H
#define ALLOCRIG_TARGET_HOST_MEMORY_H

#include <stdbool.h>
#include <stdint.h>

/* How much more this process can touch without swapping or being killed: the least of what the
 * machine, its control groups and its resource limits leave. */
uint64_t rig_available_host_bytes(void);

/* Makes each page of a span resident, as a write would, but leaves its bytes as they are. */
void rig_touch_pages(uint64_t address, uint64_t bytes, uint64_t page_bytes);

/* Faulting a page in costs a microsecond, and an allocator that gives memory back at each free has
 * every byte of the trace faulted in. Touching on credit writes one page in 64 and returns how many
 * pages are still owed. The caller counts those as resident for as long as the block is live. */
uint64_t rig_touch_on_credit(uint64_t address, uint64_t bytes);
/* Faults in the owed pages of a block, except where the allocator has given them back, which shows
 * in the pages that were written. The block may have been freed. Returns how many pages it took. */
uint64_t rig_settle_credit(uint64_t address, uint64_t bytes);
/* It takes Linux 5.14. */
bool rig_can_touch_on_credit(void);

#endif
