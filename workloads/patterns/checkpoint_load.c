#include "../sizes.h"

enum { BYTES, TENSORS };
static const rig_option options[] = {
    [BYTES] = RIG_SIZE_OPTION("bytes", "128MiB", "Each parameter"),
    [TENSORS] = RIG_COUNT_OPTION("tensors", "104", 1 << 16, "Parameters in the model"),
    {0},
};

static void run(rig_program *program) {
    uint64_t bytes = program->values[BYTES].number;
    uint64_t tensors = program->values[TENSORS].number;
    for (uint64_t i = 0; i < tensors; i++)
        rig_new(program, bytes); /* model.cuda() */
    while (rig_next_step(program)) {
        for (uint64_t i = 0; i < tensors && !program->fixed; i++)
            rig_keep(program, rig_new(program, bytes)); /* torch.load(path) */
        rig_drop_kept(program);                         /* After load_state_dict(). */
        rig_temporary(program, bytes);                  /* model(batch) */
    }
}

const rig_pattern rig_checkpoint_load_pattern = {
    .name = "checkpoint-load",
    .summary = "Loading a checkpoint doubles GPU memory",
    .report = "Loading a checkpoint takes about twice the GPU memory of the model.",
    .source = "https://github.com/pytorch/pytorch/issues/7415",
    .cause = "No leak. The saved tensors are restored on the GPU, beside the model's own.",
    .fix = "Pass map_location=\"cpu\" to torch.load().",
    .has_fixed_variant = true,
    .verdict = "too-large",
    .shown_with = " --gpu-memory 24GiB",
    .steps = 6,
    .options = options,
    .run = run,
};
