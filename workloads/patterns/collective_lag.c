#include "../sizes.h"

enum { BYTES, LAYERS, LAG };
enum { MAX_LAG = 64 };
static const rig_option options[] = {
    [BYTES] = RIG_SIZE_OPTION("bytes", "256MiB", "The buffer of one collective"),
    [LAYERS] = RIG_COUNT_OPTION("layers", "32", 4096, "Collectives in a step"),
    [LAG] = RIG_COUNT_OPTION("lag", "12", MAX_LAG, "How many layers the host runs ahead"),
    {0},
};

enum { COMPUTE, COMMUNICATION };

static void run(rig_program *program) {
    uint64_t lag = program->values[LAG].number;
    rig_new(program, 2 * RIG_GIB); /* The shard of the model. */
    while (rig_next_step(program)) {
        rig_tensor in_flight[MAX_LAG] = {0};
        uint64_t layers = program->values[LAYERS].number;
        for (uint64_t layer = 0; layer < layers; layer++) {
            if (layer >= lag)
                rig_finish(program, in_flight[(layer - lag) % MAX_LAG]);
            rig_tensor buffer = rig_new(program, program->values[BYTES].number);
            if (program->fixed) {
                rig_drop(program, buffer); /* After compute has been made to wait for the work. */
                continue;
            }
            program->stream = COMMUNICATION; /* buffer.record_stream(communication) */
            rig_drop_in_use(program, buffer);
            program->stream = COMPUTE;
            in_flight[layer % MAX_LAG] = buffer;
        }
        for (uint64_t layer = layers > lag ? layers - lag : 0; layer < layers; layer++)
            rig_finish(program, in_flight[layer % MAX_LAG]);
    }
}

const rig_pattern rig_collective_lag_pattern = {
    .name = "collective-lag",
    .summary = "Buffers of collectives wait for their stream while the host runs ahead",
    .report = "Sharded, tensor-parallel training peaks far above what its tensors need.",
    .source = "https://github.com/pytorch/torchtitan/issues/735",
    .cause = "Each buffer is marked as in use on a second stream, so it cannot be used again "
             "until the GPU gets there, while the CPU keeps asking for more.",
    .fix = "Hold the buffer until the compute stream has waited for the collective, rather than "
           "calling record_stream().",
    .has_fixed_variant = true,
    .verdict = "delayed-free",
    .steps = 10,
    .options = options,
    .run = run,
};
