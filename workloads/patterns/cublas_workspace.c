#include "../sizes.h"

enum { BYTES };
static const rig_option options[] = {
    [BYTES] = RIG_SIZE_OPTION("bytes", "8519680", "The workspace"),
    {0},
};

static void run(rig_program *program) {
    while (rig_next_step(program)) {
        rig_tensor weight = rig_new(program, 64 * RIG_FLOAT_BYTES); /* nn.Linear(8, 8) */
        rig_tensor output = rig_new(program, 8 * RIG_FLOAT_BYTES);
        if (program->step == 0)
            rig_new(program, program->values[BYTES].number);
        rig_drop(program, output);
        rig_drop(program, weight);
    }
}

const rig_pattern rig_cublas_workspace_pattern = {
    .name = "cublas-workspace",
    .summary = "8,519,680 bytes stay allocated after a tiny layer is deleted",
    .report = "8,519,680 bytes stay allocated after a tiny linear layer has been deleted.",
    .source = "https://github.com/pytorch/pytorch/issues/95668",
    .cause = "No leak. cuBLAS takes its workspace from the allocator on first use, and keeps it.",
    .fix = "None is needed. CUBLAS_WORKSPACE_CONFIG sets its size.",
    .verdict = "healthy",
    .steps = 20,
    .options = options,
    .run = run,
};
