#include "../sizes.h"

enum { TOKENS, VOCABULARY };
static const rig_option options[] = {
    [TOKENS] = RIG_COUNT_OPTION("tokens", "8192", 1 << 24, "Tokens in a step"),
    [VOCABULARY] = RIG_COUNT_OPTION("vocabulary", "128256", 1 << 24, "Words in the vocabulary"),
    {0},
};

enum { CHUNKS = 8 };

static void cross_entropy(rig_program *program, uint64_t bytes) {
    rig_tensor logits = rig_new(program, bytes); /* logits.float() */
    rig_tensor log_softmax = rig_new(program, bytes);
    rig_temporary(program, bytes); /* The gradient. */
    rig_drop(program, log_softmax);
    rig_drop(program, logits);
}

static void run(rig_program *program) {
    uint64_t bytes =
        program->values[TOKENS].number * program->values[VOCABULARY].number * RIG_FLOAT_BYTES;
    for (int shard = 0; shard < 16; shard++)
        rig_new(program, RIG_GIB); /* Weights and optimizer state. */
    uint64_t chunks = program->fixed ? CHUNKS : 1;
    while (rig_next_step(program)) {
        for (uint64_t chunk = 0; chunk < chunks; chunk++)
            cross_entropy(program, bytes / chunks);
    }
}

const rig_pattern rig_full_logits_pattern = {
    .name = "full-logits",
    .summary = "Cross-entropy makes three tokens-by-vocabulary tensors at once",
    .report = "Training an 8B model shows a sharp spike of memory at the loss.",
    .source = "https://github.com/pytorch/torchtitan/pull/996",
    .cause = "No leak. Cross-entropy holds whole tokens-by-vocabulary tensors in 32-bit floats.",
    .fix = "Work out the loss in chunks of tokens.",
    .has_fixed_variant = true,
    .verdict = "too-large",
    .shown_with = " --gpu-memory 24GiB",
    .steps = 6,
    .options = options,
    .run = run,
};
