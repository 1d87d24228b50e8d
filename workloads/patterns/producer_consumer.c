#include "../sizes.h"

enum { PAIRS, DEPTH, MIN_BYTES, MAX_BYTES };
static const rig_option options[] = {
    [PAIRS] = RIG_COUNT_OPTION("pairs", "2", 1024, "Pairs of a producer and a consumer thread"),
    [DEPTH] = RIG_COUNT_OPTION("depth", "64", 1 << 16, "Blocks in the queue of each pair"),
    [MIN_BYTES] = RIG_SIZE_OPTION("min_bytes", "512", "The smallest request"),
    [MAX_BYTES] = RIG_SIZE_OPTION("max_bytes", "4MiB", "The largest request"),
    {0},
};

enum { MESSAGES_PER_STEP = 1000 };

static void run(rig_program *program) {
    const rig_value *values = program->values;
    uint64_t pairs = values[PAIRS].number;
    uint64_t places = pairs * values[DEPTH].number;
    rig_tensor *queues = program->scratch(program, places, sizeof *queues);
    for (uint64_t message = 0; queues && rig_next_step(program);) {
        for (int i = 0; i < MESSAGES_PER_STEP; i++, message++) {
            uint32_t producer = 2 * (uint32_t)(message % pairs);
            uint64_t bytes =
                rig_random_size(program, values[MIN_BYTES].number, values[MAX_BYTES].number);
            program->thread = producer + 1;
            rig_drop(program, queues[message % places]);
            program->thread = producer;
            queues[message % places] = rig_new(program, bytes);
        }
    }
}

const rig_pattern rig_producer_consumer_pattern = {
    .name = "producer-consumer",
    .summary = "Threads allocate 1,000 blocks a step, and other threads free them",
    .steps = 100,
    .options = options,
    .run = run,
};
