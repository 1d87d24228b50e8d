/* In the manner of Robson's worst case: fill memory with blocks of one size, free every other one
 * that is left of each size so far, and go on with blocks too large for any of the holes. */
#include "../sizes.h"

enum { BLOCKS, MIN_BYTES };
static const rig_option options[] = {
    [BLOCKS] = RIG_COUNT_OPTION("blocks", "4096", 1 << 20, "Blocks of the smallest size"),
    [MIN_BYTES] = RIG_SIZE_OPTION("min_bytes", "256KiB", "The smallest size"),
    {0},
};

static void attack(rig_program *program, rig_tensor *blocks) {
    uint64_t bytes = program->values[MIN_BYTES].number;
    uint64_t total = 0;
    for (uint64_t count = program->values[BLOCKS].number; count; count /= 2, bytes *= 2) {
        for (uint64_t i = 0; i < count; i++)
            blocks[total++] = rig_new(program, bytes);
        uint64_t survivors = 0;
        for (uint64_t i = 0; i < total; i++) {
            if (i % 2)
                rig_drop(program, blocks[i]);
            else
                blocks[survivors++] = blocks[i];
        }
        total = survivors;
    }
    while (total)
        rig_drop(program, blocks[--total]);
}

static void run(rig_program *program) {
    rig_tensor *blocks = program->scratch(program, program->values[BLOCKS].number, sizeof *blocks);
    while (blocks && rig_next_step(program))
        attack(program, blocks);
}

const rig_pattern rig_fragmentation_adversary_pattern = {
    .name = "fragmentation-adversary",
    .summary = "Leaves holes of one size, then asks for twice that size, over and over",
    .verdict = "fragmentation",
    .steps = 4,
    .options = options,
    .run = run,
};
