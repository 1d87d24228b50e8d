/* The allocators that come with allocrig. */
#ifndef ALLOCRIG_BUILTIN_H
#define ALLOCRIG_BUILTIN_H

#include <allocrig/allocator.h>

/* In the order that `list` shows them. Ends with NULL. */
extern const rig_allocator_table *const rig_builtin_allocators[];

#endif
