/* The checker's ordered set, against an array with a cell for each address. */
#include "base/spans.h"
#include "stress/random.h"

#include <glib.h>

enum { ADDRESSES = 40000, LONGEST = 4, ROUNDS = 6, STEPS = 60000 };

typedef struct {
    rig_spans spans;
    rig_extent *holders[ADDRESSES];
} model;

static void set_holder(model *both, const rig_extent *extent, rig_extent *holder) {
    for (uint64_t address = extent->start; address < extent->end; address++)
        both->holders[address] = holder;
}

static void insert_at(model *both, uint64_t start, uint64_t most_bytes) {
    uint64_t end = start;
    while (end < MIN(start + most_bytes, ADDRESSES) && !both->holders[end])
        end++;
    if (end == start)
        return;
    rig_extent *extent = g_new(rig_extent, 1);
    *extent = (rig_extent){start, end};
    g_assert_true(rig_spans_insert(&both->spans, extent));
    set_holder(both, extent, extent);
}

static void remove_at(model *both, uint64_t address) {
    g_autofree rig_extent *extent = both->holders[address];
    if (extent) {
        rig_spans_remove(&both->spans, extent);
        set_holder(both, extent, NULL);
    }
}

static void assert_agree(const model *both) {
    const rig_extent *above = &both->spans.last;
    for (uint64_t address = ADDRESSES; address--;) {
        const rig_extent *holder = both->holders[address];
        if (holder && holder != above) {
            g_assert_true(holder->next == above && above->previous == holder);
            above = holder;
        }
        g_assert_true(rig_spans_from(&both->spans, address) == above);
    }
    g_assert_true(rig_spans_from(&both->spans, UINT64_MAX) == &both->spans.last);
}

static void test_against_an_array(void) {
    g_autofree model *both = g_new0(model, 1);
    rig_spans_init(&both->spans);
    rig_dice dice = {7};
    for (unsigned round = 0; round < ROUNDS; round++) {
        for (unsigned step = 0; step < STEPS; step++) {
            uint64_t address = rig_dice_below(&dice, ADDRESSES);
            if (rig_dice_one_in(&dice, 3))
                remove_at(both, address);
            else
                insert_at(both, address, rig_dice_between(&dice, 1, LONGEST));
        }
        assert_agree(both);
        /* A long gap empties whole nodes, and leaves stale bounds above them. */
        uint64_t start = rig_dice_below(&dice, ADDRESSES / 2);
        for (uint64_t address = round % 3 ? start : 0; address < start + ADDRESSES / 2; address++)
            remove_at(both, address);
        assert_agree(both);
    }
    g_assert_cmpuint(both->spans.height, >=, 2);
    rig_spans_clear(&both->spans, g_free);
}

int main(int argc, char **argv) {
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/spans/against-an-array", test_against_an_array);
    return g_test_run();
}
