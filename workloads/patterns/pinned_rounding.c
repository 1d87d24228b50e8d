#include "../sizes.h"

enum { BYTES, TENSORS };
static const rig_option options[] = {
    [BYTES] = RIG_SIZE_OPTION("bytes", "129.5MiB", "Each pinned tensor"),
    [TENSORS] = RIG_COUNT_OPTION("tensors", "16", 1 << 16, "How many are pinned at once"),
    {0},
};

/* One piece for each bit of the size, so that none is rounded up. */
static void pin_in_pieces(rig_program *program, uint64_t bytes) {
    for (uint64_t piece = RIG_MAX_BYTES; piece; piece /= 2) {
        if (bytes & piece)
            rig_keep(program, rig_new(program, piece));
    }
}

static void run(rig_program *program) {
    uint64_t bytes = program->values[BYTES].number;
    while (rig_next_step(program)) {
        for (uint64_t i = 0; i < program->values[TENSORS].number; i++) {
            if (program->fixed)
                pin_in_pieces(program, bytes);
            else
                rig_keep(program, rig_new(program, bytes)); /* tensor.pin_memory() */
        }
        rig_drop_kept(program);
    }
}

const rig_pattern rig_pinned_rounding_pattern = {
    .name = "pinned-rounding",
    .summary = "Pinning 129.5 MiB costs 256 MiB",
    .report = "Pinning a tensor of 129.5 MiB takes about 256 MiB of host memory.",
    .source = "https://github.com/pytorch/pytorch/issues/150517",
    .cause = "The pinned-host allocator rounds each request up to a power of two, as the buddy "
             "allocator does here.",
    .fix = "Pin sizes that are at, or just below, a power of two.",
    .has_fixed_variant = true,
    .verdict = "fragmentation",
    .shown_with = " -a buddy",
    .steps = 6,
    .options = options,
    .run = run,
};
