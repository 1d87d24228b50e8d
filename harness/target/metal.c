/* metal: a simulated Apple silicon device. Nothing here has run on a Mac.
 *
 * A region is a heap, and starts on a page of 16 KiB. The working set is advice, not a cap: Metal
 * swaps before it refuses, so only a heap above the largest buffer, --limit or --gpu-memory gets a
 * no. Memory taken outside the allocator is in the target's usage, where watermarks count it. */
#include "target/driver.h"
#include "target/placement.h"

#define PAGE_BYTES (16 * RIG_KIB)

enum { RAM, WORKING_SET, MAX_BUFFER };

static const rig_option options[] = {
    [RAM] = {"ram", RIG_OPTION_BYTES, "32GiB", "the Mac's memory, from which the limits follow",
             RIG_GIB, 0x1p50},
    [WORKING_SET] = {"working_set", RIG_OPTION_BYTES, NULL, "recommendedMaxWorkingSetSize", RIG_MIB,
                     0x1p50},
    [MAX_BUFFER] = {"max_buffer", RIG_OPTION_BYTES, NULL, "maxBufferLength", RIG_MIB, 0x1p50},
    {0},
};

struct rig_driver_state {
    rig_placement *placement;
};

/* The shares that users have reported for 8 to 32, for 64 and for 128 GiB. */
static uint64_t working_set_bytes(uint64_t ram_bytes) {
    if (ram_bytes <= 32 * RIG_GIB)
        return ram_bytes * 2 / 3;
    return ram_bytes < 128 * RIG_GIB ? ram_bytes * 3 / 4 : ram_bytes * 84 / 100;
}

static rig_driver_state *open_metal(const rig_device_setup *setup, rig_target *target,
                                    GError **error) {
    const rig_value *values = setup->spec->settings.values;
    bool by_card = setup->card_bytes && !values[RAM].given;
    target->page_bytes = PAGE_BYTES;
    target->device_bytes = by_card ? MIN(setup->card_bytes, UINT64_C(1) << 50) : values[RAM].number;
    target->working_set_bytes = values[WORKING_SET].given ? values[WORKING_SET].number
                                                          : working_set_bytes(target->device_bytes);
    uint64_t usual_bytes = rig_round_up(target->working_set_bytes * 3 / 4, PAGE_BYTES);
    target->max_region_bytes =
        values[MAX_BUFFER].given ? values[MAX_BUFFER].number : MAX(usual_bytes, 256 * RIG_MIB);

    rig_placement *placement = rig_placement_new();
    if (!placement) {
        rig_no_memory(error);
        return NULL;
    }
    rig_driver_state *metal = g_new0(rig_driver_state, 1);
    metal->placement = placement;
    return metal;
}

static void close_metal(rig_driver_state *metal) {
    rig_placement_free(metal->placement);
    g_free(metal);
}

static rig_status call_metal(rig_driver_state *metal, rig_call *call, rig_message *why) {
    uint64_t bytes = rig_round_up(call->bytes, PAGE_BYTES);
    switch (call->kind) {
    case RIG_CALL_ACQUIRE:
    case RIG_CALL_RESERVE_RANGE:
        return rig_placement_choose(metal->placement, bytes, call->kind != RIG_CALL_ACQUIRE,
                                    &call->address);
    case RIG_CALL_RELEASE:
    case RIG_CALL_DROP_RANGE:
        g_strlcpy(why->text, "a heap was released that is not held", sizeof why->text);
        return rig_placement_return(metal->placement, call->address, bytes);
    default:
        return RIG_OK;
    }
}

const rig_driver rig_metal_driver = {
    .name = "metal",
    .summary = "a simulated Apple device: heaps, 16 KiB pages and Metal's limits, but no Mac",
    .simulated = true,
    .options = options,
    .open = open_metal,
    .close = close_metal,
    .call = call_metal,
};
