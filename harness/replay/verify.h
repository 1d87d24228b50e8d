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
 * releases and refusals where they stand. Ties that turn on the ages of a late start may go in any
 * one order. */
bool rig_verify(const rig_trace *trace, const rig_allocator_spec *model,
                rig_verification *verification, GError **error);

/* How far the `torch` model, following one release, gets through a recording. */
typedef struct {
    size_t end;      /* The first event that differs, or else where it was told to stop. */
    bool met_elders; /* Some tie turned on the ages of a late start, and went as recorded. */
} rig_reach;

/* Follows the recording up to `end`. With `order`, which must be empty, it also works out the ages
 * of a late start. */
bool rig_find_reach(const rig_trace *trace, const rig_allocator_spec *model, unsigned release,
                    size_t end, rig_reach *reach, rig_elder_order *order, GError **error);

/* Says whether the trace has a history with addresses. */
bool rig_can_verify(const rig_trace *trace);

#endif
