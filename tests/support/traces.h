/* Small traces and replays for the unit tests. Any failure here fails the test. */
#ifndef ALLOCRIG_TESTS_TRACES_H
#define ALLOCRIG_TESTS_TRACES_H

#include "replay/replay.h"

/* Builds a trace from words such as "a0=4M a1=512@2 l0 f1 c0 flush x=1G step". `aK=SIZE[@STREAM]`
 * allocates block K, `fK` frees it, `lK` frees it late, `cK` completes that, and `x=SIZE` is a
 * request that failed. */
rig_trace *test_trace(const char *script);

/* Replays on `sim`, measured, under a cap that may be RIG_UNLIMITED. */
rig_outcome test_replay(const rig_trace *trace, const char *allocator, uint64_t limit_bytes);

#endif
