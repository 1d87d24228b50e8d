/* What patterns share for sizes. The limits on their options keep every product within 64 bits. */
#ifndef ALLOCRIG_WORKLOADS_SIZES_H
#define ALLOCRIG_WORKLOADS_SIZES_H

#include <allocrig/pattern.h>

enum { RIG_FLOAT_BYTES = 4 };

#define RIG_SIZE_OPTION(name, fallback, help)                                                      \
    { name, RIG_OPTION_BYTES, fallback, help, 1, 0x1p40 }
#define RIG_COUNT_OPTION(name, fallback, maximum, help)                                            \
    { name, RIG_OPTION_COUNT, fallback, help, 1, maximum }

/* Every doubling of size is about as likely as any other, as in real programs. */
static inline uint64_t rig_random_size(rig_program *program, uint64_t least, uint64_t most) {
    uint64_t doublings = 0;
    while (least << (doublings + 1) < most)
        doublings++;
    uint64_t low = least << rig_random_between(program, 0, doublings);
    return rig_random_between(program, low, 2 * low < most ? 2 * low : most);
}

#endif
