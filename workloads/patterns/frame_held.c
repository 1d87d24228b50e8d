#include "../sizes.h"

enum { BATCH, TOKENS, RELEASE };
static const rig_option options[] = {
    [BATCH] = RIG_COUNT_OPTION("batch", "10", 4096, "Images in a call"),
    [TOKENS] = RIG_COUNT_OPTION("tokens", "197", 1 << 16, "Tokens in an image"),
    [RELEASE] = {"release", RIG_OPTION_FLAG, "false", "Drop the tracebacks after the last call"},
    {0},
};

/* It raises, and the traceback holds its frame with these three locals. */
static void forward(rig_program *program, uint64_t input_bytes) {
    uint64_t pairs_bytes = input_bytes * (program->values[TOKENS].number + 1);
    rig_keep(program, rig_new(program, 4 * input_bytes)); /* features_out */
    rig_keep(program, rig_new(program, pairs_bytes));     /* attributions */
    rig_keep(program, rig_new(program, pairs_bytes));     /* residual */
}

static void run(rig_program *program) {
    uint64_t input_bytes =
        program->values[BATCH].number * program->values[TOKENS].number * 768 * RIG_FLOAT_BYTES;
    rig_new(program, input_bytes);
    while (rig_next_step(program)) {
        forward(program, input_bytes);
        if (program->fixed)
            rig_drop_kept(program);
    }
    if (program->values[RELEASE].flag)
        rig_drop_kept(program);
}

const rig_pattern rig_frame_held_pattern = {
    .name = "frame-held",
    .summary = "A stored traceback keeps the tensors of each failed call alive",
    .report = "Two tensors of 1,142.75 MiB and one of 23.09 MiB stay alive, though no variable "
              "seems to name them.",
    .cause = "A stored traceback holds the frame of the failed call, and the frame its locals.",
    .fix = "Store traceback.format_exc() instead, or call traceback.clear_frames().",
    .has_fixed_variant = true,
    .verdict = "leak",
    .steps = 4,
    .options = options,
    .run = run,
};
