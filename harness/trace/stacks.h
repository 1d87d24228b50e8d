/* Call stacks, each stored once. The traces of one file share a table. */
#ifndef ALLOCRIG_TRACE_STACKS_H
#define ALLOCRIG_TRACE_STACKS_H

#include "base/map.h"

#include <glib.h>

/* The number of the empty stack. */
enum { RIG_NO_STACK = 0 };

/* The text is valid UTF-8, but otherwise whatever the file held. */
typedef struct {
    const char *file, *function;
    uint32_t line;
} rig_frame;

typedef struct rig_stacks rig_stacks;

rig_stacks *rig_stacks_new(void);
rig_stacks *rig_stacks_ref(rig_stacks *stacks);
void rig_stacks_unref(rig_stacks *stacks);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(rig_stacks, rig_stacks_unref)

/* Each returns a dense number, the same for equal contents, or RIG_ABSENT if there is no memory.
 * A stack lists frame numbers, innermost first. */
uint32_t rig_stacks_add_frame(rig_stacks *stacks, const rig_frame *frame);
uint32_t rig_stacks_add(rig_stacks *stacks, const uint32_t *frames, size_t depth);

uint32_t rig_stacks_frame_count(const rig_stacks *stacks);
uint32_t rig_stacks_count(const rig_stacks *stacks);

/* What these return is valid until something is added. */
rig_frame rig_stacks_frame(const rig_stacks *stacks, uint32_t frame);
const uint32_t *rig_stacks_get(const rig_stacks *stacks, uint32_t stack, size_t *depth);

#endif
