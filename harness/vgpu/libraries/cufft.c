/* cuFFT, for a caller that gives each plan its work area, as PyTorch does. */
#include "vgpu/libraries/library.h"
#include "vgpu/unknown_calls.h"

#define PLAN "cuFFT plan"

typedef struct {
    vgpu_library library;
    bool is_given_work_area;
} plan;

/* The program knows a plan by a number: its place here, plus 1. */
static plan **plans;
static size_t plan_count;

static plan *numbered(int number) {
    return vgpu_handle_check(number > 0 && (size_t)number <= plan_count ? plans[number - 1] : NULL,
                             PLAN);
}

VGPU_CALL(cufftCreate, int *number) {
    vgpu_trap_unknown_calls();
    VGPU_ENTER(VGPU_NEEDS_CONTEXT);
    size_t place = 0;
    while (place < plan_count && plans[place])
        place++;
    if (place == plan_count) {
        plan **longer = (plan **)reallocarray((void *)plans, ++plan_count, sizeof *plans);
        VGPU_REQUIRE_MEMORY(longer);
        plans = longer;
    }
    plans[place] = vgpu_handle_new(PLAN, sizeof(plan));
    *number = (int)place + 1;
    return VGPU_OK;
}

VGPU_CALL(cufftDestroy, int number) {
    VGPU_ENTER(VGPU_NEEDS_NOTHING);
    vgpu_handle_free(numbered(number), PLAN);
    plans[number - 1] = NULL;
    return VGPU_OK;
}

/* A length with a larger factor takes Bluestein's algorithm, which pads it to over twice as long.
 */
static bool has_small_factors(uint64_t length) {
    enum { LARGEST_RADIX = 127 };
    for (uint64_t factor = 2; factor <= LARGEST_RADIX; factor++) {
        while (length > 1 && length % factor == 0)
            length /= factor;
    }
    return length <= 1;
}

/* The work area is a complex copy of the data, or the documented worst case of eight. */
VGPU_CALL(cufftXtMakePlanMany, int number, int rank, const int64_t *lengths, void *input_shape,
          int64_t input_stride, int64_t input_distance, int input_type, void *output_shape,
          int64_t output_stride, int64_t output_distance, int output_type, int64_t batch,
          size_t *bytes, int computed_type) {
    enum { WORST_COPIES = 8 };
    VGPU_ENTER(VGPU_NEEDS_CONTEXT);
    VGPU_REQUIRE(numbered(number)->is_given_work_area,
                 "the virtual GPU has only plans that are given their work area");
    vgpu_note_estimate("cuFFT's work areas are estimated");
    uint64_t elements = (uint64_t)batch, copies = 1;
    for (int i = 0; i < rank; i++) {
        elements *= (uint64_t)lengths[i];
        copies = has_small_factors((uint64_t)lengths[i]) ? copies : WORST_COPIES;
    }
    *bytes = copies * elements * vgpu_type_bytes(computed_type);
    return VGPU_OK;
}

VGPU_FORWARD(cufftSetAutoAllocation, (numbered(number)->is_given_work_area = !on, 0), int number,
             int on)
VGPU_FORWARD(cufftSetWorkArea, (numbered(number)->is_given_work_area = true, 0), int number)
VGPU_FORWARD(cufftSetStream, vgpu_library_set_stream(numbered(number), PLAN, stream), int number,
             vgpu_stream *stream)
VGPU_FORWARD(cufftXtExec, vgpu_library_launch(numbered(number), PLAN), int number)
