#include "../sizes.h"

enum { BYTES, MODEL };
static const rig_option options[] = {
    [BYTES] = RIG_SIZE_OPTION("bytes", "5MiB", "The size of x"),
    [MODEL] = {"model", RIG_OPTION_FLAG, "false", "Pass x through three layers; keep the output"},
    {0},
};

enum { LAYERS = 3, WIDTH = 1024 };

/* output = model(x.cuda()) */
static void call_model(rig_program *program, uint64_t bytes) {
    for (int layer = 0; layer < LAYERS; layer++) {
        rig_new(program, WIDTH * WIDTH * RIG_FLOAT_BYTES);
        rig_new(program, WIDTH * RIG_FLOAT_BYTES);
    }
    rig_tensor output = 0;
    while (rig_next_step(program)) {
        rig_tensor graph[2 * LAYERS];
        for (int i = 0; i < 2 * LAYERS; i++) {
            graph[i] = rig_new(program, bytes);
            if (program->step == 0 && i == 1) { /* cuBLAS takes its workspaces on first use. */
                rig_new(program, 32 * RIG_MIB);
                rig_new(program, RIG_MIB);
            }
        }
        rig_tensor result = rig_new(program, bytes);
        /* Only now is the last output replaced, and its graph with it. */
        rig_drop_kept(program);
        rig_drop(program, output);
        output = result;
        for (int i = 2 * LAYERS; i--;)
            rig_keep(program, graph[i]);
    }
}

static void run(rig_program *program) {
    uint64_t bytes = program->values[BYTES].number;
    if (program->values[MODEL].flag) {
        call_model(program, bytes);
        return;
    }
    while (rig_next_step(program))
        rig_temporary(program, bytes); /* x.cuda() */
}

const rig_pattern rig_inline_cuda_pattern = {
    .name = "inline-cuda",
    .summary = "model(x.cuda()) seems to take more memory on each call",
    .report = "Passing x.cuda() straight to a model seems to take more GPU memory on each call.",
    .cause = "No leak. The temporary is freed, and its 20 MiB segment stays in the cache, where "
             "nvidia-smi counts it. With a model, the last output keeps its graph until it is "
             "replaced, so the second call peaks higher than the first, and no later one does.",
    .fix = "None is needed. torch.no_grad() does away with the graph.",
    .verdict = "healthy",
    .steps = 5,
    .options = options,
    .run = run,
};
