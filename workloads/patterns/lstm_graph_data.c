#include "../sizes.h"

enum { LOST_BYTES };
static const rig_option options[] = {
    [LOST_BYTES] = RIG_SIZE_OPTION("lost_bytes", "1MiB", "What each call fails to release"),
    {0},
};

static void run(rig_program *program) {
    while (rig_next_step(program)) {
        rig_tensor input = rig_new(program, 256 * RIG_KIB);
        rig_tensor graph_data = rig_take_outside(program, program->values[LOST_BYTES].number);
        rig_temporary(program, 512 * RIG_KIB); /* lstm(input) */
        if (program->fixed)
            rig_return_outside(program, graph_data);
        rig_drop(program, input);
        rig_empty_cache(program);
    }
}

const rig_pattern rig_lstm_graph_data_pattern = {
    .name = "lstm-graph-data",
    .summary = "An LSTM loop on MPS runs out of memory though the cache is emptied each time",
    .report = "An LSTM loop on MPS runs out of memory after about 15,000 iterations, although it "
              "empties the cache in each.",
    .source = "https://github.com/pytorch/pytorch/issues/145374",
    .cause = "A true leak, but in native code: each call failed to release its Metal graph data.",
    .fix = "Use a PyTorch that has pull request 145503.",
    .has_fixed_variant = true,
    .verdict = "outside-allocator",
    .steps = 1000,
    .options = options,
    .run = run,
};
