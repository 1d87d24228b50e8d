#include "stress/stamp.h"

#include "stress/guard.h"
#include "stress/ledger.h"

enum { WINDOW_BYTES = 64, WINDOWS = 3 };

typedef struct {
    uint64_t address;
    size_t length;
    uint8_t bytes[WINDOW_BYTES];
} window;

/* Each byte follows from its address, so windows that overlap agree. None is 0 or 0xff. */
static window window_of(const rig_block *block, unsigned index) {
    window at = {.length = MIN(block->bytes, WINDOW_BYTES)};
    at.address = block->address + (block->bytes - at.length) * index / (WINDOWS - 1);
    uint8_t first = (uint8_t)(at.address + (block->address >> 9) + (block->bytes >> 9));
    for (unsigned i = 0; i < WINDOW_BYTES; i++)
        at.bytes[i] = 0x80 | ((first + i) & 0x3f);
    return at;
}

void rig_stamp_write(rig_device *device, const rig_block *block) {
    for (unsigned i = 0; block->bytes && i < WINDOWS; i++) {
        window at = window_of(block, i);
        rig_device_write(device, at.address, at.bytes, at.length);
    }
}

void rig_stamp_check(rig_device *device, const rig_block *block) {
    for (unsigned i = 0; block->bytes && i < WINDOWS; i++) {
        window at = window_of(block, i);
        uint8_t found[WINDOW_BYTES];
        if (!rig_device_peek(device, at.address, found, at.length) ||
            memcmp(found, at.bytes, at.length) == 0)
            continue;
        size_t offset = 0;
        while (found[offset] == at.bytes[offset])
            offset++;
        rig_found(RIG_FOUND_CORRUPTED,
                  "byte %" PRIu64 " of the block of " RIG_PLACE " changed while it was live",
                  at.address - block->address + offset, block->bytes, block->address);
    }
}
