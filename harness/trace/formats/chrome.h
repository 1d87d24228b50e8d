/* PyTorch profiler traces. The file is in no order, so chrome_read.c keeps the little that matters,
 * and chrome_build.c sorts that and makes the traces. */
#ifndef ALLOCRIG_TRACE_FORMATS_CHROME_H
#define ALLOCRIG_TRACE_FORMATS_CHROME_H

#include "base/interner.h"
#include "trace/trace.h"

typedef struct {
    int64_t time_ns;
    int64_t bytes;    /* Negative for a free. */
    uint64_t address; /* 0 where the file does not say. */
    uint32_t order, thread;
    uint16_t device; /* Its number plus 1. */
    bool failed;
} rig_chrome_request;

/* An operator, a Python function or an annotation. */
typedef struct {
    int64_t start_ns, end_ns;
    uint32_t name, thread;
    uint32_t order;
} rig_chrome_span;

typedef struct {
    int64_t type;                       /* A c10::DeviceType. */
    int64_t first_ns;                   /* The time of its earliest request... */
    int64_t older_bytes;                /* ...and what was allocated before that. */
    uint64_t reserved_bytes;            /* The most, or 0. */
    int64_t last_failure_ns;            /* The time of its latest failed request... */
    uint64_t reserved_at_failure_bytes; /* ...and what was reserved then. */
    bool present;
} rig_chrome_device;

/* PyTorch's device numbers are 8 bits with a sign. The host comes first. */
enum { RIG_CHROME_DEVICES = 129 };

typedef struct {
    RIG_ARRAY(rig_chrome_request) requests;
    RIG_ARRAY(rig_chrome_span) spans;
    rig_interner names;   /* As they stand in the file. */
    rig_interner threads; /* Each a uint64_t. */
    rig_chrome_device devices[RIG_CHROME_DEVICES];
    int64_t base_time_ns;
} rig_chrome_profile;

bool rig_chrome_build(rig_chrome_profile *profile, GPtrArray *traces, GError **error);

/* chrome_spans.c. The spans must be in order of their start, with outer ones first. */

typedef RIG_ARRAY(int64_t) rig_chrome_times;

/* Finds the times at which steps end, in order. False if there is no memory. */
bool rig_chrome_find_steps(const rig_chrome_profile *profile, rig_chrome_times *times_ns);

/* Returns the stack of each request, which must be in time order, or NULL if there is no memory. */
uint32_t *rig_chrome_find_stacks(const rig_chrome_profile *profile, rig_stacks *stacks);

#endif
