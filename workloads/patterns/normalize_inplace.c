#include "../sizes.h"

enum { BATCH, POINTS, LEAK };
static const rig_option options[] = {
    [BATCH] = RIG_COUNT_OPTION("batch", "24", 1 << 16, "Clouds are batch x 4 x points floats"),
    [POINTS] = RIG_COUNT_OPTION("points", "122880", 1 << 24, "Points in each cloud"),
    [LEAK] = {"leak", RIG_OPTION_FLAG, "false", "Add each score to a total that keeps its graph"},
    {0},
};

/* The size of so many coordinates of every point. */
static uint64_t coordinates(const rig_program *program, uint64_t count) {
    return program->values[BATCH].number * count * program->values[POINTS].number * RIG_FLOAT_BYTES;
}

/* Returns the points, and the radius that they were divided by. */
static rig_tensor normalize(rig_program *program, bool with_graph, rig_tensor *radius) {
    uint64_t batch_bytes = program->values[BATCH].number * RIG_FLOAT_BYTES;
    rig_tensor points = rig_new(program, coordinates(program, 3)); /* xyz / w + 1e-7 */
    rig_replace(program, points, coordinates(program, 3));
    rig_temporary(program, 3 * batch_bytes);                    /* points -= points.mean() */
    rig_tensor sum = rig_new(program, coordinates(program, 1)); /* x**2 + y**2 + z**2 */
    for (int axis = 1; axis < 3; axis++) {
        rig_tensor square = rig_new(program, coordinates(program, 1));
        rig_replace(program, sum, coordinates(program, 1));
        rig_drop(program, square);
    }
    *radius = rig_new(program, batch_bytes); /* .max(dim=1) */
    rig_tensor where = rig_new(program, 2 * batch_bytes);
    rig_drop(program, sum);
    if (with_graph) { /* points /= radius saves a copy for backward. */
        rig_keep(program, where);
        rig_keep(program, rig_new(program, coordinates(program, 3)));
    } else {
        rig_drop(program, where);
    }
    return points;
}

static rig_tensor mean(rig_program *program) {
    rig_tensor result = rig_new(program, RIG_FLOAT_BYTES);
    rig_tensor partial_sums = rig_new(program, 2112);
    rig_temporary(program, 4);
    rig_drop(program, partial_sums);
    return result;
}

/* Returns ((normalize(first) + bias - normalize(second)) ** 2).mean(), and keeps its graph. */
static rig_tensor forward(rig_program *program) {
    uint64_t bytes = coordinates(program, 3);
    rig_tensor radius = 0;
    rig_tensor difference = normalize(program, false, &radius);
    rig_drop(program, radius);
    rig_replace(program, difference, bytes);
    rig_tensor second = normalize(program, false, &radius);
    rig_drop(program, radius);
    rig_replace(program, difference, bytes);
    rig_drop(program, second);
    rig_keep(program, difference);
    rig_tensor square = rig_new(program, bytes);
    rig_tensor loss = mean(program);
    rig_drop(program, square);
    return loss;
}

/* Returns the gradient of the bias. */
static rig_tensor backward(rig_program *program) {
    rig_tensor one = rig_new(program, RIG_FLOAT_BYTES);
    rig_tensor terms[4];
    for (int i = 0; i < 4; i++)
        terms[i] = rig_new(program, coordinates(program, 3));
    for (int i = 3; i--;)
        rig_drop(program, terms[i]);
    rig_drop_kept(program);
    rig_drop(program, one);
    return terms[3];
}

static void train(rig_program *program) {
    rig_new(program, coordinates(program, 3)); /* bias */
    rig_tensor first = 0;
    rig_tensor second = 0;
    rig_tensor gradient = 0;
    rig_tensor loss = 0;
    while (rig_next_step(program)) {
        rig_tensor next = rig_new(program, coordinates(program, 4)); /* host.to("cuda"), twice */
        rig_replace(program, second, coordinates(program, 4));
        rig_drop(program, first);
        first = next;
        rig_drop(program, gradient); /* optimizer.zero_grad() */
        next = forward(program);
        rig_drop(program, loss);
        loss = next;
        gradient = backward(program);
        for (int moment = 0; program->step == 0 && moment < 2; moment++) /* Adam's state */
            rig_new(program, coordinates(program, 3));
        rig_temporary(program, coordinates(program, 3));
    }
}

/* score = score + normalize(host.to("cuda") + bias).mean() */
static void add_up_scores(rig_program *program) {
    rig_new(program, coordinates(program, 4)); /* bias */
    rig_tensor score = 0;
    while (rig_next_step(program)) {
        rig_tensor cloud = rig_new(program, coordinates(program, 4));
        rig_replace(program, cloud, coordinates(program, 4));
        rig_keep(program, cloud);
        rig_tensor radius = 0;
        rig_keep(program, normalize(program, true, &radius));
        rig_keep(program, radius);
        rig_tensor term = mean(program);
        rig_replace(program, score, RIG_FLOAT_BYTES);
        rig_drop(program, term);
        if (program->fixed)
            rig_drop_kept(program);
    }
}

static void run(rig_program *program) {
    if (program->values[LEAK].flag)
        add_up_scores(program);
    else
        train(program);
}

const rig_pattern rig_normalize_inplace_pattern = {
    .name = "normalize-inplace",
    .summary = "In-place normalising runs out of memory, but its minimal example does not",
    .report = "Normalising 24x4x122880 point sets in place runs a 31.75 GiB card out of memory, "
              "but the minimal example does not.",
    .cause = "The report never found its cause, and the minimal example is flat. leak:true is one "
             "way to get the symptom: a running total keeps the graph of every step.",
    .fix = "Add score.item() or score.detach() to the total.",
    .has_fixed_variant = true,
    .verdict = "leak",
    .shown_with = ",leak:true",
    .steps = 400,
    .options = options,
    .run = run,
};
