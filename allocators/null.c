/* null: the harness's own cost.
 *
 * Algorithm. It grants every request at address 0 and forgets it, so a replay with it times only
 * the loop and the calls through the table.
 *
 * Source. The idea is that of fio's null engine.
 *
 * Worst case. None: it holds no memory. */
#include <allocrig/allocator.h>

static rig_status create(const rig_allocator_setup *setup, rig_allocator **allocator,
                         rig_message *why) {
    (void)setup, (void)why;
    *allocator = NULL;
    return RIG_OK;
}

static void destroy(rig_allocator *allocator) {
    (void)allocator;
}

static rig_status allocate(rig_allocator *allocator, uint64_t bytes, const rig_origin *origin,
                           rig_block *block) {
    (void)allocator, (void)origin;
    *block = (rig_block){.bytes = bytes};
    return RIG_OK;
}

static void free_block(rig_allocator *allocator, const rig_block *block, const rig_origin *origin) {
    (void)allocator, (void)block, (void)origin;
}

const rig_allocator_table rig_null_allocator = {
    RIG_ALLOCATOR_HEADER,
    .name = "null",
    .summary = "does nothing, which shows the cost of the harness itself",
    .kind = RIG_KIND_OWN,
    .flags = RIG_THREAD_SAFE | RIG_NO_MEMORY,
    .alignment_bytes = 1,
    .create = create,
    .destroy = destroy,
    .allocate = allocate,
    .free = free_block,
};
