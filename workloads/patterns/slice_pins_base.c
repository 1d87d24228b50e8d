#include "../sizes.h"

enum { TOKEN_BYTES, TOKENS };
static const rig_option options[] = {
    [TOKEN_BYTES] = {"token_bytes", RIG_OPTION_BYTES, "96KiB", "One token of each image in a batch",
                     1, RIG_GIB},
    [TOKENS] = RIG_COUNT_OPTION("tokens", "197", 1 << 20, "Tokens in an image"),
    {0},
};

static void run(rig_program *program) {
    uint64_t token_bytes = program->values[TOKEN_BYTES].number;
    uint64_t bytes = token_bytes * program->values[TOKENS].number;
    /* The features themselves are wanted, so the fix makes room for all of them at the start. */
    if (program->fixed)
        rig_new(program, token_bytes * program->steps);
    while (rig_next_step(program)) {
        rig_tensor images = rig_new(program, bytes);
        rig_tensor hidden = rig_new(program, bytes); /* features.append(model(images)[:, 0]) */
        rig_drop(program, images);
        if (program->fixed)
            rig_drop(program, hidden); /* features[step] = hidden[:, 0] */
    }
}

const rig_pattern rig_slice_pins_base_pattern = {
    .name = "slice-pins-base",
    .summary = "A kept one-token slice holds its whole activation",
    .report = "Feature extraction takes far more memory than the features that it keeps.",
    .source = "https://github.com/ViCCo-Group/thingsvision/pull/150",
    .cause = "The slice is a view, which keeps the whole tensor alive.",
    .fix = "Copy the slice, with .clone() or into a tensor made for the results.",
    .has_fixed_variant = true,
    .verdict = "leak",
    .steps = 50,
    .options = options,
    .run = run,
};
