#include "../sizes.h"

enum { LIVE, MIN_BYTES, MAX_BYTES, STREAMS };
static const rig_option options[] = {
    [LIVE] = RIG_COUNT_OPTION("live", "1000", 1 << 24, "Blocks live at once"),
    [MIN_BYTES] = RIG_SIZE_OPTION("min_bytes", "512", "The smallest request"),
    [MAX_BYTES] = RIG_SIZE_OPTION("max_bytes", "16MiB", "The largest request"),
    [STREAMS] = RIG_COUNT_OPTION("streams", "1", 1 << 16, "Streams to spread the requests over"),
    {0},
};

enum { REQUESTS_PER_STEP = 1000 };

static rig_tensor request(rig_program *program) {
    const rig_value *values = program->values;
    program->stream = (rig_stream)rig_random_between(program, 0, values[STREAMS].number - 1);
    return rig_new(program,
                   rig_random_size(program, values[MIN_BYTES].number, values[MAX_BYTES].number));
}

static void run(rig_program *program) {
    uint64_t live = program->values[LIVE].number;
    rig_tensor *blocks = program->scratch(program, live, sizeof *blocks);
    if (!blocks)
        return;
    for (uint64_t i = 0; i < live; i++)
        blocks[i] = request(program);
    while (rig_next_step(program)) {
        for (int i = 0; i < REQUESTS_PER_STEP; i++) {
            rig_tensor *victim = &blocks[rig_random_between(program, 0, live - 1)];
            rig_drop(program, *victim);
            *victim = request(program);
        }
    }
}

const rig_pattern rig_random_lifetimes_pattern = {
    .name = "random-lifetimes",
    .summary = "Random sizes and lifetimes: each step replaces 1,000 blocks picked at random",
    .steps = 100,
    .options = options,
    .run = run,
};
