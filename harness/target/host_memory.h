/* What Linux says of this machine's memory. */
#ifndef ALLOCRIG_TARGET_HOST_MEMORY_H
#define ALLOCRIG_TARGET_HOST_MEMORY_H

#include <stdint.h>

/* How much more this process can touch without swapping or being killed: the least of what the
 * machine, its control groups and its resource limits leave. */
uint64_t rig_available_host_bytes(void);

#endif
