#include "../sizes.h"

enum { BYTES, PERIOD };
static const rig_option options[] = {
    [BYTES] = RIG_SIZE_OPTION("bytes", "400MiB", "The tensor of each step"),
    [PERIOD] = RIG_COUNT_OPTION("period", "30", 1 << 20, "Steps between two garbage collections"),
    {0},
};

static void run(rig_program *program) {
    while (rig_next_step(program)) {
        /* node.data = tensor; node.me = node */
        rig_keep(program, rig_new(program, program->values[BYTES].number));
        if (program->fixed || (program->step + 1) % program->values[PERIOD].number == 0)
            rig_drop_kept(program);
    }
}

const rig_pattern rig_reference_cycle_pattern = {
    .name = "reference-cycle",
    .summary = "Unreachable tensors wait for the garbage collector",
    .report = "An 11 GB card runs out after 26 iterations, although no tensor is reachable.",
    .source = "https://github.com/pytorch/pytorch/issues/50185",
    .cause = "The tensors hang off reference cycles, and the allocator does not run Python's "
             "collector before it fails.",
    .fix = "Break the cycle with del or a weakref, or call gc.collect() in the loop.",
    .has_fixed_variant = true,
    .verdict = "delayed-free",
    .steps = 120,
    .options = options,
    .run = run,
};
