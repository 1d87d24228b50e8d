#include "../sizes.h"

enum { PLAN_BYTES, PLANS };
static const rig_option options[] = {
    [PLAN_BYTES] = RIG_SIZE_OPTION("plan_bytes", "512KiB", "What one plan costs"),
    [PLANS] = RIG_COUNT_OPTION("plans", "4096", 1 << 20, "Entries in the plan cache"),
    {0},
};

static void run(rig_program *program) {
    uint64_t plans = program->fixed ? 1 : program->values[PLANS].number;
    rig_tensor *cache = program->scratch(program, plans, sizeof *cache);
    while (cache && rig_next_step(program)) {
        uint64_t bytes = (16000 + program->step) * RIG_FLOAT_BYTES; /* No length comes twice. */
        rig_tensor signal = rig_new(program, bytes);
        rig_tensor *oldest = &cache[program->step % plans];
        rig_return_outside(program, *oldest);
        *oldest = rig_take_outside(program, program->values[PLAN_BYTES].number);
        rig_temporary(program, 2 * bytes); /* torch.fft.fft(signal) */
        rig_drop(program, signal);
    }
}

const rig_pattern rig_fft_plans_pattern = {
    .name = "fft-plans",
    .summary = "An FFT loop grows to 2.2 GB, and emptying the cache does not help",
    .report = "GPU memory grows to about 2.2 GB in an FFT loop, and empty_cache() does not help.",
    .source = "https://github.com/pytorch/pytorch/issues/94893",
    .cause = "cuFFT keeps a plan for each input size, in a cache of 4,096 entries of its own.",
    .fix = "Lower torch.backends.cuda.cufft_plan_cache.max_size.",
    .has_fixed_variant = true,
    .verdict = "outside-allocator",
    .steps = 6000,
    .options = options,
    .run = run,
};
