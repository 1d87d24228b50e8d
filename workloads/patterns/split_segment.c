#include "../sizes.h"

enum { BYTES, TENSORS };
static const rig_option options[] = {
    [BYTES] = RIG_SIZE_OPTION("bytes", "11GiB", "The one huge temporary"),
    [TENSORS] = RIG_COUNT_OPTION("tensors", "32", 1 << 16, "Lasting tensors of 10 to 20 MiB"),
    {0},
};

static void make_optimizer_state(rig_program *program) {
    for (uint64_t i = 0; i < program->values[TENSORS].number; i++)
        rig_new(program, rig_random_between(program, 10 * RIG_MIB, 20 * RIG_MIB));
}

static void run(rig_program *program) {
    if (program->fixed)
        make_optimizer_state(program);
    while (rig_next_step(program)) {
        rig_temporary(program, program->values[BYTES].number);
        if (program->step == 0 && !program->fixed)
            make_optimizer_state(program); /* It is cut from the huge cached block. */
    }
}

const rig_pattern rig_split_segment_pattern = {
    .name = "split-segment",
    .summary = "Small lasting tensors split the one huge cached block",
    .report = "The second iteration runs out of memory with about half of the GPU unused.",
    .source = "https://github.com/pytorch/pytorch/issues/35901",
    .cause = "An 11.6 GB cached segment was split for small tensors, and could then be neither "
             "used again nor released.",
    .fix = "Make the lasting tensors first. max_split_size_mb was added for this case.",
    .has_fixed_variant = true,
    .verdict = "fragmentation",
    .steps = 6,
    .options = options,
    .run = run,
};
