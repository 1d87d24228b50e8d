/* Checks a model against a recording, address by address. */
#ifndef ALLOCRIG_REPLAY_VERIFY_H
#define ALLOCRIG_REPLAY_VERIFY_H

#include "replay/evaluate.h"

/* As an address: the request was refused. */
#define RIG_REFUSED UINT64_MAX

typedef struct {
    uint64_t wrong_addresses;
    size_t first_event; /* The first difference, or RIG_NO_EVENT. */
    uint64_t expected_address, actual_address;
    rig_ending ending; /* Unless it finished, the figures above mean nothing. */
} rig_verification;

/* A recording does not hold its cap, so a model with `evict` is made to repeat the recorded
 * releases and refusals where they stand. */
bool rig_verify(const rig_trace *trace, const rig_allocator_spec *model,
                rig_verification *verification, GError **error);

#endif
