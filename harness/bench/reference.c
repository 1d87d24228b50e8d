/* Two things change a machine's speed from one run to the next: its clock rate, and a neighbour on
 * the other thread of the same core. Independent sums fill the core's arithmetic units, so they
 * feel both, by about as much as an allocator does. A chain of dependent steps would miss the
 * neighbour, and a loop with loads or calls has speeds of its own that differ between processes.
 *
 * Stored timings are relative to this loop. Changing it means renewing them. */
#include "bench/reference.h"

#include "base/clock.h"

enum { STEPS = 8000 };

/* Alignment keeps its speed apart from where the linker puts it. */
__attribute__((noinline, aligned(64))) double rig_time_reference(void) {
    int64_t start_ns = rig_now_ns();
    uint64_t term = (uint64_t)start_ns;
    uint64_t a = 0, b = 0, c = 0, d = 0, e = 0, f = 0, g = 0, h = 0;
#pragma GCC unroll 4
    for (int step = 0; step < STEPS; step++) {
        a += term, b ^= term, c += term, d ^= term, e += term, f ^= term, g += term, h ^= term;
        /* The compiler may neither fold the steps nor turn them into vectors. */
        __asm__ volatile(""
                         : "+r"(a), "+r"(b), "+r"(c), "+r"(d), "+r"(e), "+r"(f), "+r"(g), "+r"(h));
    }
    return (double)(rig_now_ns() - start_ns + 1) / STEPS;
}
