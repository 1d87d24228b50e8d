#include "../sizes.h"

enum { BYTES, LAYERS };
static const rig_option options[] = {
    [BYTES] = RIG_SIZE_OPTION("bytes", "8MiB", "The size of an activation"),
    [LAYERS] = RIG_COUNT_OPTION("layers", "8", 1024, "Layers in the model"),
    {0},
};

static void run(rig_program *program) {
    uint64_t bytes = program->values[BYTES].number;
    rig_tensor total = 0;
    while (rig_next_step(program)) {
        rig_keep(program, rig_new(program, bytes)); /* batch */
        for (uint64_t layer = 0; layer < program->values[LAYERS].number; layer++) {
            rig_tensor hidden = rig_new(program, bytes);
            rig_keep(program, rig_new(program, bytes)); /* Saved for backward. */
            rig_drop(program, hidden);
        }
        rig_replace(program, total, RIG_FLOAT_BYTES); /* total += loss */
        if (program->fixed)
            rig_drop_kept(program);
    }
}

const rig_pattern rig_loss_sum_pattern = {
    .name = "loss-sum",
    .summary = "total += loss keeps the graph of every step",
    .report = "GPU memory rises with every training step until it runs out.",
    .source = "https://github.com/pytorch/pytorch/issues/1840",
    .cause = "A running total of loss tensors keeps the autograd graph of every earlier step.",
    .fix = "Add loss.item() to the total.",
    .has_fixed_variant = true,
    .verdict = "leak",
    .steps = 30,
    .options = options,
    .run = run,
};
