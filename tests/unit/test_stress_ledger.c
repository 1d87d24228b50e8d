/* The rules of streams and pages, one scripted history at a time. */
#include "stress/guard.h"
#include "stress/ledger.h"

#define PAGE_BYTES (2 * RIG_MIB)
#define RANGE_ADDRESS RIG_GIB

/* Places are counted in pages from the start of one range, whose first place starts with page 1. */
static void drive(rig_ledger *ledger, rig_call_kind kind, uint64_t place, uint64_t serial,
                  rig_stream stream) {
    uint64_t bytes = kind == RIG_CALL_RESERVE_RANGE ? RIG_GIB : PAGE_BYTES;
    rig_ledger_see(ledger, &(rig_call){kind, RANGE_ADDRESS + place * PAGE_BYTES, bytes,
                                       .serial = serial, .stream = stream, .passed = true});
}

/* Each word is a letter and two digits. aPS allocates at place P on stream S. lPS says that stream
 * S uses that block too, and fP_ frees it. rFS records fence F on stream S, jFS joins S to it and
 * pF_ sees it pass. mPN maps page N at P, and uPN unmaps it. s__ synchronizes. */
static bool play(const void *script, void *unused, GError **error) {
    (void)unused, (void)error;
    static const rig_call_kind kinds[] = {
        ['r'] = RIG_CALL_RECORD_FENCE, ['j'] = RIG_CALL_JOIN_FENCE, ['p'] = RIG_CALL_QUERY_FENCE,
        ['s'] = RIG_CALL_SYNCHRONIZE,  ['m'] = RIG_CALL_MAP,        ['u'] = RIG_CALL_UNMAP,
    };
    rig_ledger ledger;
    rig_ledger_init(&ledger, &(rig_allocator_table){0});
    ledger.knows_streams = true;
    drive(&ledger, RIG_CALL_RESERVE_RANGE, 0, 0, 0);
    drive(&ledger, RIG_CALL_MAP, 0, 1, 0);
    rig_tenant *tenants[10];
    g_auto(GStrv) words = g_strsplit(script, " ", -1);
    for (char **word = words; *word; word++) {
        unsigned char letter = (unsigned char)(*word)[0];
        uint32_t first = (uint32_t)((*word)[1] - '0') % 10;
        uint32_t second = (uint32_t)((*word)[2] - '0') % 10;
        rig_block block = {RANGE_ADDRESS + first * PAGE_BYTES + 512, 1024};
        if (letter == 'a')
            tenants[first] = rig_ledger_admit(&ledger, &block, &(rig_origin){second});
        else if (letter == 'l')
            tenants[first]->late_stream = second;
        else if (letter == 'f')
            rig_ledger_dismiss(&ledger, tenants[first], tenants[first]->origin.stream);
        else if (letter == 'm' || letter == 'u')
            drive(&ledger, kinds[letter], first, second, 0);
        else
            drive(&ledger, kinds[letter], 0, first, second);
    }
    rig_ledger_clear(&ledger);
    return true;
}

static const struct history {
    const char *name, *script;
    rig_finding_kind finding;
} histories[] = {
    {"own-stream-reuses-at-once", "a01 f0_ a01"},
    {"other-stream-must-wait", "a01 f0_ a02", RIG_FOUND_EARLY_REUSE},
    {"passed-fence", "a01 f0_ r11 p1_ a02"},
    {"fence-not-seen-to-pass", "a01 f0_ r11 a02", RIG_FOUND_EARLY_REUSE},
    {"fence-from-before-the-free", "a01 r11 f0_ p1_ a02", RIG_FOUND_EARLY_REUSE},
    {"fence-on-the-wrong-stream", "a01 f0_ r12 p1_ a02", RIG_FOUND_EARLY_REUSE},
    {"join", "a01 f0_ r11 j12 a02"},
    {"join-of-a-third-stream", "a01 f0_ r11 j13 a02", RIG_FOUND_EARLY_REUSE},
    {"joins-chain", "a01 f0_ r11 j12 r22 j23 a03"},
    {"joins-chain-only-in-order", "a01 f0_ r11 r22 j12 j23 a03", RIG_FOUND_EARLY_REUSE},
    {"host-learns-through-a-join", "a01 f0_ r11 j12 r22 p2_ u01"},
    {"late-free-binds-own-stream", "a01 l02 f0_ a01", RIG_FOUND_EARLY_REUSE},
    {"late-free-binds-late-stream", "a01 l02 f0_ a02", RIG_FOUND_EARLY_REUSE},
    {"late-free-after-its-fence", "a01 l02 f0_ r12 p1_ a01"},
    {"unmap-needs-more-than-a-join", "a01 f0_ r11 j12 u01", RIG_FOUND_EARLY_UNMAP},
    {"unmap-after-synchronize", "a01 f0_ s__ u01"},
    {"unmap-under-a-live-block", "a01 s__ u01", RIG_FOUND_UNMAPPED},
    {"block-without-a-page", "a11", RIG_FOUND_UNMAPPED},
    {"page-moves-within-its-stream", "a01 f0_ m11 a11 r11 p1_ u01"},
    {"page-moves-to-another-stream", "a01 f0_ m11 a12", RIG_FOUND_EARLY_REUSE},
    {"page-live-at-two-addresses", "a01 m11 m21 u11 a21", RIG_FOUND_OVERLAP},
    {"map-over-a-page", "m02", RIG_FOUND_MISUSE},
    {"unmap-of-another-page", "u02", RIG_FOUND_MISUSE},
};

static void test_history(const void *data) {
    const struct history *history = data;
    rig_guarded guarded = {play, history->script, .hang_seconds = 60};
    rig_finding finding;
    g_assert_true(rig_guard_run(&guarded, &finding, NULL));
    g_assert_cmpstr(rig_finding_name(finding.kind), ==, rig_finding_name(history->finding));
}

int main(int argc, char **argv) {
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(histories); i++) {
        g_autofree char *path = g_strconcat("/ledger/", histories[i].name, NULL);
        g_test_add_data_func(path, &histories[i], test_history);
    }
    return g_test_run();
}
