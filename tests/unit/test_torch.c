/* The rules of the torch model, one at a time, with figures worked out by hand. */
#include "support/traces.h"

typedef struct {
    const char *name, *allocator;
    uint64_t limit_mib; /* 0 for none. */
    const char *script;
    uint64_t peak_mib, final_mib;
    bool out_of_memory;
} scenario;

static const scenario scenarios[] = {
    {"small-segment", "torch", 0, "a0=1 a1=1M", 2, 2},
    {"medium-segment", "torch", 0, "a0=1048577 a1=9M", 20, 20},
    {"own-segment", "torch", 0, "a0=11M", 12, 12},
    {"zero-bytes", "torch", 0, "a0=0 f0", 0, 0},
    {"merge", "torch", 0, "a0=9M a1=9M f0 f1 a2=20M", 20, 20},
    {"streams-share-nothing", "torch", 0, "a0=20M f0 a1=20M@7", 40, 40},
    {"flush-keeps-pinned", "torch", 0, "a0=100M f0 a1=2M a2=200M f2 flush", 300, 100},
    {"retry", "torch", 250, "a0=100M f0 a1=200M", 200, 200},
    {"pinned-segment-fails", "torch", 250, "a0=100M f0 a1=2M a2=200M", 100, 100, true},
    {"late-free-is-not-reused", "torch", 0, "a0=20M l0 a1=20M c0 a2=20M", 40, 40},
    {"retry-waits", "torch", 20, "a0=20M l0 a1=20M c0", 20, 20},
    {"retry-does-not-search", "torch", 20, "a0=5M a1=9M a2=6M l1 a3=9M", 20, 20, true},
    {"max-split", "torch,max_split_size_mb:64", 0, "a0=100M f0 a1=30M", 130, 130},
    {"max-split-reuse", "torch,max_split_size_mb:64", 0, "a0=100M f0 a1=82M", 100, 100},
    {"max-split-too-large", "torch,max_split_size_mb:64", 0, "a0=100M f0 a1=80M", 180, 180},
    {"max-split-releases-one", "torch,max_split_size_mb:64", 320, "a0=100M a1=200M f0 f1 a2=30M",
     300, 230},
    {"divisions", "torch,roundup_power2_divisions:4", 0, "a0=65M", 80, 80},
    {"division-list", "torch,roundup_power2_divisions:[16:1, 64:2, >:8]", 0, "a0=65M a1=129M", 240,
     240},
    {"large-segment", "torch,large_segment_size_mb:64", 0, "a0=2M", 64, 64},
    {"collect-oldest", "torch,garbage_collection_threshold:0.5", 400,
     "a0=100M a1=120M f0 a2=110M f1 a3=130M", 240, 240},
    {"collect-needs-a-cap", "torch,garbage_collection_threshold:0.5", 0, "a0=100M f0 a1=130M", 230,
     230},
    {"expandable-grows", "torch,expandable_segments:True", 0, "a0=100M f0 a1=130M", 140, 140},
    {"expandable-unmaps", "torch,expandable_segments:True", 0, "a0=30M a1=70M a2=2M f1 flush", 120,
     60},
    {"expandable-overshoots", "torch,expandable_segments:True", 30, "a0=30M", 40, 40},
    {"fraction", "torch,per_process_memory_fraction:0.01", 0, "a0=1G", 0, 0, true},
    {"survived-failure", "torch", 100, "x=200M a0=20M", 20, 20},
    {"fatal-failure", "torch", 100, "a0=20M x=200M", 20, 20, true},
    {"failure-that-would-fit", "torch", 0, "x=200M a0=200M", 200, 200},
};

static void test_scenario(const void *data) {
    const scenario *want = data;
    g_autoptr(rig_trace) trace = test_trace(want->script);
    rig_outcome outcome = test_replay(trace, want->allocator,
                                      want->limit_mib ? want->limit_mib * RIG_MIB : RIG_UNLIMITED);
    g_assert_cmpuint(outcome.peak.reserved_bytes, ==, want->peak_mib * RIG_MIB);
    g_assert_cmpuint(outcome.now.reserved_bytes, ==, want->final_mib * RIG_MIB);
    g_assert_cmpint(outcome.oom_event != RIG_NO_EVENT, ==, want->out_of_memory);
}

static void test_fragmentation_at_the_peak(void) {
    /* Two segments of 20 MiB. The first has holes of 4 and 6 MiB; the second is used whole. */
    g_autoptr(rig_trace) trace = test_trace("a0=4M a1=5M a2=5M f0 a3=19M f3");
    rig_outcome outcome = test_replay(trace, "torch", RIG_UNLIMITED);
    g_assert_cmpuint(outcome.peak.live_bytes, ==, 29 * RIG_MIB);
    g_assert_cmpfloat_with_epsilon(outcome.at_peak.internal, 1.0 / 30, 1e-12);
    g_assert_cmpfloat_with_epsilon(outcome.at_peak.external, 0.4, 1e-12);
    g_assert_cmpuint(outcome.at_peak.stranded_bytes, ==, 10 * RIG_MIB);
    g_assert_cmpuint(outcome.worst.stranded_bytes, ==, 16 * RIG_MIB);
}

int main(int argc, char **argv) {
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(scenarios); i++) {
        g_autofree char *path = g_strconcat("/torch/", scenarios[i].name, NULL);
        g_test_add_data_func(path, &scenarios[i], test_scenario);
    }
    g_test_add_func("/torch/fragmentation", test_fragmentation_at_the_peak);
    return g_test_run();
}
