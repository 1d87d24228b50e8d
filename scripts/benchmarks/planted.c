/* The tlsf allocator as a plugin, with regressions to plant in it:
 *   -DDELAY=N    N steps of useless work in every 16th allocation
 *   -DEXTRA=1    one more segment of 2 MiB */
#include <allocrig/allocator.h>

#ifndef DELAY
#define DELAY 0
#endif
#ifndef EXTRA
#define EXTRA 0
#endif

extern const rig_allocator_table rig_tlsf_allocator;

static rig_allocator_table table;
static rig_target *target;
static uint64_t extra_address;

static rig_status create(const rig_allocator_setup *setup, rig_allocator **allocator,
                         rig_message *why) {
    target = setup->target;
    rig_status status = EXTRA ? target->acquire(target, 2 * RIG_MIB, &extra_address) : RIG_OK;
    return status == RIG_OK ? rig_tlsf_allocator.create(setup, allocator, why) : status;
}

static void destroy(rig_allocator *allocator) {
    rig_tlsf_allocator.destroy(allocator);
    if (EXTRA)
        target->release(target, extra_address, 2 * RIG_MIB);
}

static rig_status allocate(rig_allocator *allocator, uint64_t bytes, const rig_origin *origin,
                           rig_block *block) {
    static unsigned calls;
    static volatile uint64_t waste;
    for (int step = ++calls % 16 ? DELAY : 0; step < DELAY; step++)
        waste = waste * 3 + bytes;
    return rig_tlsf_allocator.allocate(allocator, bytes, origin, block);
}

__attribute__((constructor)) static void fill_in_table(void) {
    table = rig_tlsf_allocator;
    table.name = "planted";
    table.create = create;
    table.destroy = destroy;
    table.allocate = allocate;
}

RIG_EXPORT_ALLOCATOR(table)
