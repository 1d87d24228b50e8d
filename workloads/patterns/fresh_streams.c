#include "../sizes.h"

enum { BYTES, STREAMS };
static const rig_option options[] = {
    [BYTES] = RIG_SIZE_OPTION("bytes", "1GiB", "The buffer on each of a transfer's two streams"),
    [STREAMS] = RIG_COUNT_OPTION("streams", "32", 1 << 16, "The pool that new streams come from"),
    {0},
};

static void run(rig_program *program) {
    while (rig_next_step(program)) {
        for (uint64_t i = 0; i < 2; i++) {
            uint64_t drawn = program->fixed ? i : 2 * program->step + i; /* torch.cuda.Stream() */
            program->stream = (rig_stream)(1 + drawn % program->values[STREAMS].number);
            rig_keep(program, rig_new(program, program->values[BYTES].number));
        }
        rig_drop_kept(program);
    }
}

const rig_pattern rig_fresh_streams_pattern = {
    .name = "fresh-streams",
    .summary = "Each new stream gets a cache of its own",
    .report = "Reserved memory rises by 2 GiB with each weight transfer, and levels off at 32 GiB.",
    .source = "https://github.com/vllm-project/vllm/pull/52951",
    .cause = "Each transfer used new streams, and a cached block serves only the stream that "
             "made it.",
    .fix = "Make the streams once, and use them again.",
    .has_fixed_variant = true,
    .verdict = "fragmentation",
    .steps = 24,
    .options = options,
    .run = run,
};
