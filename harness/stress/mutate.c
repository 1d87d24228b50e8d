/* The load that starts from what real programs did. */
#include "stress/loads.h"

enum { SIZE_ODDS = 16, STREAM_ODDS = 64, SWAP_ODDS = 16, FLUSH_ODDS = 4096, MOST_STREAMS = 64 };

/* Returns by how many bits to scale sizes down, so that the recording fits the room with ease. */
static unsigned scale_to_fit(const rig_trace *trace, const rig_load_order *order) {
    uint64_t budget_bytes = MIN(order->room_bytes / 2, 16 * order->largest_bytes);
    unsigned shift = 0;
    while (trace->summary.peak_live_bytes >> shift > budget_bytes)
        shift++;
    return shift;
}

static void mutate_request(rig_step *step, rig_dice *dice) {
    if (step->bytes && rig_dice_one_in(dice, SIZE_ODDS))
        step->bytes = rig_boundary_size(dice, g_bit_storage(step->bytes) - 1);
    if (rig_dice_one_in(dice, STREAM_ODDS))
        step->stream ^= 1;
}

/* `blocks` has the number of the block in each slot, which is 0 until the stretch allocates one. */
static void copy_stretch(const rig_trace *trace, const rig_load_order *order, rig_dice *dice,
                         uint32_t *blocks, rig_draft *draft) {
    size_t count = MIN(order->events, trace->events.count);
    size_t first = rig_dice_below(dice, trace->events.count - count + 1);
    unsigned shift = scale_to_fit(trace, order);
    uint32_t allocations = 0;
    for (const rig_event *event = trace->events.items + first; count--; event++) {
        const rig_origin *origin = &trace->origins.items[event->origin];
        rig_step step = {.kind = event->kind,
                         .stream = origin->stream % MOST_STREAMS,
                         .pool = (uint8_t)origin->pool};
        if (event->kind == RIG_EVENT_ALLOC) {
            blocks[event->slot] = ++allocations;
            step.bytes = event->bytes >> shift;
            mutate_request(&step, dice);
        }
        if (event->kind <= RIG_EVENT_COMPLETE)
            step.block = blocks[event->slot];
        else if (event->kind != RIG_EVENT_FLUSH && event->kind != RIG_EVENT_RETIRE_POOL)
            continue;
        if (rig_dice_one_in(dice, FLUSH_ODDS))
            step = (rig_step){.kind = RIG_EVENT_FLUSH};
        draft->items[draft->count++] = step;
    }
}

static void swap_neighbours(rig_draft *draft, rig_dice *dice) {
    for (size_t i = 1; i < draft->count; i++) {
        rig_step step = draft->items[i];
        if (step.block != draft->items[i - 1].block && rig_dice_one_in(dice, SWAP_ODDS)) {
            draft->items[i] = draft->items[i - 1];
            draft->items[i - 1] = step;
        }
    }
}

bool rig_mutate_recording(const rig_load_order *order, rig_dice *dice, rig_draft *draft) {
    const rig_trace *trace = order->recordings->pdata[rig_dice_below(dice, order->recordings->len)];
    g_autofree uint32_t *blocks = g_try_new0(uint32_t, (size_t)trace->summary.slots + 1);
    if (!blocks || !rig_array_reserve(draft, order->events))
        return false;
    copy_stretch(trace, order, dice, blocks, draft);
    swap_neighbours(draft, dice);
    return true;
}
