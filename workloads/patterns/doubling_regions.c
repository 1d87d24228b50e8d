#include "../sizes.h"

enum { BYTES };
static const rig_option options[] = {
    [BYTES] = RIG_SIZE_OPTION("bytes", "5.5GiB", "The largest request"),
    {0},
};

enum { DOUBLINGS = 6 };

static void run(rig_program *program) {
    uint64_t bytes = program->values[BYTES].number;
    if (program->fixed)
        rig_temporary(program, bytes); /* One region that holds whatever comes. */
    while (rig_next_step(program)) {
        for (int halvings = DOUBLINGS; halvings >= 0; halvings--)
            rig_temporary(program, bytes >> halvings);
    }
}

const rig_pattern rig_doubling_regions_pattern = {
    .name = "doubling-regions",
    .summary = "A pool that grows on demand ends up in regions that cannot be merged",
    .report = "A script that used to fit fails on a 5.5 GB request once JAX allocates on demand.",
    .source = "https://github.com/jax-ml/jax/issues/788",
    .cause = "Requests that ramp up add ever larger regions to the pool, and free regions cannot "
             "be merged.",
    .fix = "Preallocate one region, as JAX does by default.",
    .has_fixed_variant = true,
    .verdict = "fragmentation",
    .steps = 6,
    .options = options,
    .run = run,
};
