/* The promises that every figure rests on. An allocator that broke them would show less waste than
 * any honest one. `stress` checks the rest of the contract. */
#include "replay/state.h"

#include <inttypes.h>

rig_status rig_check_reserved(rig_replay *replay, uint64_t reserved_bytes, uint64_t live_bytes) {
    if (reserved_bytes >= live_bytes || replay->table->flags & RIG_NO_MEMORY)
        return RIG_OK;
    bool takes_none = reserved_bytes == 0 && replay->table->kind != RIG_KIND_NATIVE;
    g_snprintf(replay->breach.text, sizeof replay->breach.text,
               "it has reserved %" PRIu64 " bytes while %" PRIu64 " are live%s", reserved_bytes,
               live_bytes,
               takes_none ? " (if it has memory of its own, set .kind = RIG_KIND_NATIVE)" : "");
    return RIG_INVALID;
}

rig_status rig_check_grant(rig_replay *replay, uint64_t bytes, uint64_t granted_bytes) {
    if (granted_bytes < bytes) {
        g_snprintf(replay->breach.text, sizeof replay->breach.text,
                   "it granted %" PRIu64 " bytes for a request of %" PRIu64, granted_bytes, bytes);
        return RIG_INVALID;
    }
    return replay->table->kind == RIG_KIND_NATIVE
               ? RIG_OK
               : rig_check_reserved(replay, replay->counters->reserved_bytes,
                                    replay->outcome.now.live_bytes + bytes);
}
