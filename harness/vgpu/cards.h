/* The cards that the virtual GPU can stand in for. docs/cards.md has each one's source.
 * This is compiled into the preloaded library too, so it stays on libc. */
#ifndef ALLOCRIG_VGPU_CARDS_H
#define ALLOCRIG_VGPU_CARDS_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    const char *name;      /* As typed after --card. */
    const char *full_name; /* As the driver gives it. */
    uint64_t total_bytes;  /* cudaDeviceProp.totalGlobalMem, which is less than the box says. */
    int major, minor, multiprocessors, threads_per_multiprocessor, blocks_per_multiprocessor;
    int shared_bytes_per_multiprocessor, shared_bytes_per_block_opt_in, l2_bytes, clock_khz,
        memory_clock_khz, bus_bits;
    bool peer_access; /* Whether two of them can usually reach each other's memory. */
} rig_card;

/* Ends with a NULL name. The first is the default. */
extern const rig_card rig_cards[];

/* Ignores case, spaces, dashes and underscores, and takes the full name too. NULL if none. */
const rig_card *rig_card_find(const char *name);

#endif
