#include "../sizes.h"

#include <math.h>
#include <string.h>

enum { BATCH, SIDE, GRAPH_BYTES };
static const rig_option options[] = {
    [BATCH] = RIG_COUNT_OPTION("batch", "5", 1024, "Tensors are batch x 5 x side x side floats"),
    [SIDE] = RIG_COUNT_OPTION("side", "224", 4096, "The height and the width"),
    [GRAPH_BYTES] =
        RIG_SIZE_OPTION("graph_bytes", "800KiB", "What one cached graph costs on metal"),
    {0},
};

/* The share of elements that ~mask selects, once the loop has settled. */
static const double selected_share = 0.91745;
/* A normal variate is the sum of this many uniform ones, so it is within half as many sigmas. */
enum { UNIFORMS = 12 };

static double count_sigma(uint64_t elements) {
    return sqrt((double)elements * selected_share * (1 - selected_share));
}

static uint64_t count_selected(rig_program *program, uint64_t elements) {
    double sigmas = -UNIFORMS / 2.0;
    for (int i = 0; i < UNIFORMS; i++)
        sigmas += (double)(rig_random(program) >> 11) * 0x1p-53;
    double count = (double)elements * selected_share + sigmas * count_sigma(elements);
    return (uint64_t)fmin(fmax(count, 0), (double)elements);
}

/* Indexing with a mask first turns it into a table of four 64-bit indices for each element. */
static rig_tensor nonzero(rig_program *program, uint64_t selected) {
    rig_tensor count = rig_new(program, 4);
    rig_temporary(program, 21503);
    rig_tensor indices = rig_new(program, 32 * selected);
    rig_temporary(program, 3327);
    rig_drop(program, count);
    return indices;
}

/* a[~mask] = rand_like(a)[~mask] */
static void rewrite(rig_program *program, uint64_t elements, uint64_t selected) {
    rig_tensor noise = rig_new(program, elements * RIG_FLOAT_BYTES);
    rig_tensor inverse = rig_new(program, elements);
    rig_tensor indices = nonzero(program, selected);
    rig_tensor values = rig_new(program, selected * RIG_FLOAT_BYTES);
    rig_drop(program, indices);
    rig_drop(program, noise);
    rig_drop(program, inverse);
    inverse = rig_new(program, elements);
    rig_drop(program, nonzero(program, selected));
    rig_drop(program, values);
    rig_drop(program, inverse);
}

static void run(rig_program *program) {
    uint64_t side = program->values[SIDE].number;
    uint64_t elements = program->values[BATCH].number * 5 * side * side;
    uint64_t bytes = elements * RIG_FLOAT_BYTES;
    bool caches_graphs = strcmp(program->target, "metal") == 0 && !program->fixed;
    uint64_t counts = (uint64_t)(UNIFORMS * count_sigma(elements)) + 2;
    bool *has_graph = program->scratch(program, counts, sizeof *has_graph);
    if (!has_graph)
        return;

    rig_tensor p = rig_new(program, bytes);
    while (rig_next_step(program)) {
        rig_tensor u = rig_new(program, bytes); /* u = p + 2 * rand_like(p) */
        rig_replace(program, u, bytes);
        rig_replace(program, u, bytes);
        rig_tensor mask = rig_new(program, bytes); /* mask = u < rand_like(u) */
        rig_replace(program, mask, elements);
        rig_tensor a = rig_new(program, bytes);
        uint64_t selected = count_selected(program, elements);
        if (program->fixed)
            rig_replace(program, a, bytes); /* a = where(mask, u, rand_like(u)) */
        else
            rewrite(program, elements, selected);
        if (caches_graphs && !has_graph[selected % counts])
            rig_take_outside(program, program->values[GRAPH_BYTES].number);
        has_graph[selected % counts] = true;
        rig_drop(program, u);
        rig_drop(program, mask);
        rig_drop(program, p);
        p = a;
    }
}

const rig_pattern rig_masked_rewrite_pattern = {
    .name = "masked-rewrite",
    .summary = "a[~mask] = rand_like(a)[~mask] grows on a Mac but not on CUDA",
    .report = "A loop of masked assignments on 5x5x224x224 floats grows on MPS but not on CUDA.",
    .source = "https://github.com/pytorch/pytorch/issues/91368",
    .cause = "Inferred from the source of PyTorch 1.13.1, and not confirmed by a maintainer: MPS "
             "caches a graph for each new count of selected elements, outside the allocator, and "
             "never evicts one. The tensors themselves balance.",
    .fix = "Use torch.where(mask, a, rand_like(a)), whose shapes do not depend on the data.",
    .has_fixed_variant = true,
    .verdict = "outside-allocator",
    .shown_with = " -t metal -a mps",
    .steps = 400,
    .options = options,
    .run = run,
};
