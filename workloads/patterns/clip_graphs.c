#include "../sizes.h"

enum { GRAPH_BYTES };
static const rig_option options[] = {
    [GRAPH_BYTES] = RIG_SIZE_OPTION("graph_bytes", "800KiB", "What one cached graph costs"),
    {0},
};

static void run(rig_program *program) {
    rig_new(program, RIG_FLOAT_BYTES);
    while (rig_next_step(program)) {
        bool new_key = !program->fixed || program->step == 0;
        if (new_key)
            rig_take_outside(program, program->values[GRAPH_BYTES].number);
        rig_temporary(program, RIG_FLOAT_BYTES); /* x.clip(-step, step) */
    }
}

const rig_pattern rig_clip_graphs_pattern = {
    .name = "clip-graphs",
    .summary = "Clipping one number on MPS with changing bounds reaches 1 GB",
    .report = "Clipping one number on MPS with changing bounds takes 1 GB in 1,200 iterations.",
    .source = "https://github.com/pytorch/pytorch/issues/171679",
    .cause = "The bounds are part of the graph cache's key, and no graph is ever evicted.",
    .fix = "Pass the bounds as tensors, so that the key stays the same.",
    .has_fixed_variant = true,
    .verdict = "outside-allocator",
    .steps = 1200,
    .options = options,
    .run = run,
};
