/* What an allocator can know of the order of work on its streams, from its fences alone. Work that
 * merely happens to be over does not count, so an early reuse shows however the timing falls. */
#ifndef ALLOCRIG_STRESS_ORDER_H
#define ALLOCRIG_STRESS_ORDER_H

#include "target/driver.h"

/* Stands for the host where a stream is expected. */
#define RIG_HOST UINT32_MAX

/* Time is a count of fences and waits. A clock holds, by stream, the time before which all of that
 * stream's work is known to be over. */
typedef struct {
    uint64_t now;
    uint64_t synchronized;
    RIG_ARRAY(uint64_t) host;              /* The host's clock. */
    RIG_ARRAY(struct rig_clock *) streams; /* Each stream's clock, or NULL. */
    GHashTable *fences;                    /* By serial. */
    bool uses_fences;
} rig_order;

void rig_order_init(rig_order *order);
void rig_order_clear(rig_order *order);

/* Takes in a call that was carried out. */
void rig_order_see(rig_order *order, const rig_call *call);

/* Says whether what `observer` does next is sure to follow the work queued on `stream` by `time`.
 */
bool rig_order_follows(const rig_order *order, rig_stream observer, rig_stream stream,
                       uint64_t time);

#endif
