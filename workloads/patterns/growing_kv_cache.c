#include "../sizes.h"

enum { BUFFERS, BYTES, TOKEN_BYTES };
enum { MAX_BUFFERS = 256 };
static const rig_option options[] = {
    [BUFFERS] = RIG_COUNT_OPTION("buffers", "24", MAX_BUFFERS, "Key and value buffers"),
    [BYTES] = RIG_SIZE_OPTION("bytes", "16MiB", "Each buffer, after the prompt"),
    [TOKEN_BYTES] = {"token_bytes", RIG_OPTION_BYTES, "32KiB", "What a token adds", 1, RIG_GIB},
    {0},
};

static void run(rig_program *program) {
    const rig_value *values = program->values;
    rig_tensor cache[MAX_BUFFERS] = {0};
    while (rig_next_step(program)) {
        uint64_t tokens = program->fixed ? program->steps : program->step;
        uint64_t bytes = values[BYTES].number + tokens * values[TOKEN_BYTES].number;
        for (uint64_t i = 0; i < values[BUFFERS].number; i++) {
            rig_tensor key = rig_new(program, values[TOKEN_BYTES].number);
            if (!program->fixed || program->step == 0)
                rig_replace(program, cache[i], bytes); /* cache = torch.cat([cache, key]) */
            rig_temporary(program, bytes / 64);        /* Attention scores. */
            rig_drop(program, key);
        }
    }
}

const rig_pattern rig_growing_kv_cache_pattern = {
    .name = "growing-kv-cache",
    .summary = "Each token needs buffers a little larger than any that are cached",
    .report = "During text generation, MPS driver memory climbs far beyond the live tensors.",
    .source = "https://github.com/pytorch/pytorch/pull/187441",
    .cause = "The key-value cache is made again slightly larger for each token, so no cached "
             "buffer is ever large enough, and every old size stays cached.",
    .fix = "Use a static cache of the final size, or round sizes into buckets.",
    .has_fixed_variant = true,
    .verdict = "fragmentation",
    .steps = 256,
    .options = options,
    .run = run,
};
