/* How calls across the public interfaces report failure. */
#ifndef ALLOCRIG_STATUS_H
#define ALLOCRIG_STATUS_H

#include <stdint.h>

#define RIG_KIB (UINT64_C(1) << 10)
#define RIG_MIB (UINT64_C(1) << 20)
#define RIG_GIB (UINT64_C(1) << 30)

/* Stands for "no limit", and for a figure that nobody knows. */
#define RIG_UNLIMITED UINT64_MAX
#define RIG_UNKNOWN UINT64_MAX

/* No request, and no sum of live requests, is larger. Rounding a size up cannot overflow. */
#define RIG_MAX_BYTES (UINT64_C(1) << 62)

typedef enum {
    RIG_OK,
    RIG_OUT_OF_MEMORY,  /* The device said no. This is routine, and must leave all state usable. */
    RIG_NO_HOST_MEMORY, /* There is no room for bookkeeping. */
    RIG_INVALID,        /* The options or arguments make no sense. */
    RIG_UNAVAILABLE,    /* This machine lacks something: a driver, a library, a feature. */
} rig_status;

/* One sentence for the user, filled in beside RIG_INVALID and RIG_UNAVAILABLE. */
typedef struct {
    char text[256];
} rig_message;

static inline uint64_t rig_round_up(uint64_t bytes, uint64_t step) {
    return (bytes + step - 1) / step * step;
}

#endif
