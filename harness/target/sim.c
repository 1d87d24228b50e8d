/* sim: a CUDA device made of addresses alone, so that a trace of any size replays anywhere. */
#include "target/sim.h"

#include "target/driver.h"
#include "target/inference.h"
#include "target/placement.h"
#include "target/script.h"

/* The card that the timings below were measured on: an H100 80GB, driver 580. */
#define H100_BYTES UINT64_C(85017493504)

struct rig_driver_state {
    rig_placement *placement;
    rig_script script;
    rig_inference inference;
    /* The recorded addresses in use that the placement does not know of, with their `size_tag`. */
    rig_map borrowed;
};

static rig_driver_state *open_sim(const rig_device_setup *setup, rig_target *target,
                                  GError **error) {
    target->page_bytes = 2 * RIG_MIB;
    target->device_bytes = H100_BYTES;
    if (setup->trace) {
        /* With no card named, a trace is never too large for the one that we imagine. */
        const rig_trace *trace = setup->trace;
        uint64_t recorded_bytes = trace->recording.peak_reserved_bytes;
        uint64_t needed_bytes =
            MAX(trace->summary.needed_bytes, recorded_bytes == RIG_UNKNOWN ? 0 : recorded_bytes);
        while (target->device_bytes / 2 < MIN(needed_bytes, RIG_MAX_BYTES / 8))
            target->device_bytes *= 2;
    }
    rig_placement *placement = rig_placement_new();
    if (!placement) {
        rig_no_memory(error);
        return NULL;
    }
    rig_driver_state *sim = g_new0(rig_driver_state, 1);
    sim->placement = placement;
    rig_script_start(&sim->script, setup);
    rig_inference_start(&sim->inference, setup);
    return sim;
}

static void close_sim(rig_driver_state *sim) {
    rig_placement_free(sim->placement);
    rig_inference_stop(&sim->inference);
    rig_map_clear(&sim->borrowed);
    g_free(sim);
}

/* Tells a borrowed span from one that the placement has put at the same address. */
static uint32_t size_tag(const rig_call *call) {
    return (uint32_t)(call->bytes % RIG_ABSENT);
}

static rig_status borrow(rig_driver_state *sim, const rig_call *call) {
    return rig_map_put(&sim->borrowed, call->address, size_tag(call)) ? RIG_OK : RIG_NO_HOST_MEMORY;
}

static rig_status give_back(rig_driver_state *sim, const rig_call *call, rig_message *why) {
    if (rig_map_get(&sim->borrowed, call->address) == size_tag(call)) {
        rig_map_take(&sim->borrowed, call->address);
        return RIG_OK;
    }
    rig_status status = rig_placement_return(sim->placement, call->address, call->bytes);
    if (status == RIG_INVALID)
        g_strlcpy(why->text, "an address was released that is not held", sizeof why->text);
    return status;
}

static rig_status call_sim(rig_driver_state *sim, rig_call *call, rig_message *why) {
    if (rig_inference_follow(&sim->inference, call))
        return borrow(sim, call);
    bool recorded = rig_script_follow(&sim->script, call);
    switch (call->kind) {
    case RIG_CALL_ACQUIRE:
    case RIG_CALL_RESERVE_RANGE:
        /* The size of a recorded range is unknown, so it cannot be claimed. */
        if (recorded && call->kind == RIG_CALL_RESERVE_RANGE &&
            rig_map_get(&sim->borrowed, call->address) == RIG_ABSENT)
            return borrow(sim, call);
        if (recorded && call->kind == RIG_CALL_ACQUIRE &&
            rig_placement_claim(sim->placement, call->address, call->bytes))
            return RIG_OK;
        rig_script_stop(&sim->script);
        return rig_placement_choose(sim->placement, call->bytes, call->kind != RIG_CALL_ACQUIRE,
                                    &call->address);
    case RIG_CALL_RELEASE:
    case RIG_CALL_DROP_RANGE:
        return give_back(sim, call, why);
    case RIG_CALL_FIND_STREAM:
        call->handle = (uint64_t)call->stream * RIG_SIM_STREAM_STEP;
        return RIG_OK;
    default:
        return RIG_OK;
    }
}

/* Interpolates the measured medians. MAP is cuMemMap plus cuMemSetAccess. */
static double h100_seconds(const rig_call *call) {
    enum { SIZES = 4 };
    static const double size_mib[SIZES] = {2, 20, 256, 2048};
    static const double microseconds[RIG_CALL_RECORD_FENCE][SIZES] = {
        [RIG_CALL_ACQUIRE] = {36, 39, 44, 164},      [RIG_CALL_RELEASE] = {31, 41, 102, 644},
        [RIG_CALL_RESERVE_RANGE] = {12, 12, 12, 12}, [RIG_CALL_DROP_RANGE] = {12, 12, 12, 12},
        [RIG_CALL_CREATE_PAGE] = {9, 9, 11, 70},     [RIG_CALL_DESTROY_PAGE] = {11, 19, 79, 579},
        [RIG_CALL_MAP] = {23, 23, 40, 91},           [RIG_CALL_UNMAP] = {15, 15, 23, 41},
    };
    double mib = MAX((double)call->bytes / (double)RIG_MIB, size_mib[0]);
    size_t i = 0;
    while (i + 2 < SIZES && mib > size_mib[i + 1])
        i++;
    const double *times = microseconds[call->kind];
    double share = (mib - size_mib[i]) / (size_mib[i + 1] - size_mib[i]);
    return 1e-6 * (times[i] + share * (times[i + 1] - times[i]));
}

const rig_driver rig_sim_driver = {
    .name = "sim",
    .summary = "a simulated CUDA device: addresses only, with the driver's time estimated",
    .simulated = true,
    .open = open_sim,
    .close = close_sim,
    .call = call_sim,
    .seconds = h100_seconds,
};
