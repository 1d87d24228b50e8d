#include "../sizes.h"

enum { FRAMES, HEIGHT, WIDTH };
static const rig_option options[] = {
    [FRAMES] =
        RIG_COUNT_OPTION("frames", "429", 1 << 20, "The video is 3 x frames x height x width"),
    [HEIGHT] = RIG_COUNT_OPTION("height", "1080", 1 << 16, "Rows in a frame"),
    [WIDTH] = RIG_COUNT_OPTION("width", "1920", 1 << 16, "Columns in a frame"),
    {0},
};

static void run(rig_program *program) {
    const rig_value *values = program->values;
    uint64_t pixels = values[FRAMES].number * values[HEIGHT].number * values[WIDTH].number;
    rig_tensor video = 0;
    while (rig_next_step(program)) {
        rig_drop(program, video);
        /* video.permute(1, 2, 3, 0) is a view, and asks for nothing. */
        video = rig_new(program, 3 * pixels * RIG_FLOAT_BYTES);
    }
}

const rig_pattern rig_large_cpu_tensor_pattern = {
    .name = "large-cpu-tensor",
    .summary = "A \"72-byte\" tensor takes 10 GB",
    .report = "sys.getsizeof() gives 72 bytes for a tensor, yet making it takes 10 GB.",
    .cause = "No leak. getsizeof() counts the Python object alone. The 3x429x1080x1920 floats take "
             "10,674,892,800 bytes, and permuting them adds none.",
    .fix = "Measure with tensor.nbytes. Hold fewer frames at once, or hold them as uint8.",
    .verdict = "too-large",
    .on_host = true,
    .steps = 1,
    .options = options,
    .run = run,
};
