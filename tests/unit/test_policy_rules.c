/* The rules of each policy, one at a time, with figures worked out by hand. */
#include "support/traces.h"

#define K RIG_KIB
#define M RIG_MIB
#define G RIG_GIB

/* The device has 10 GiB, but refuses nothing unless there is a limit. */
#define DEVICE_BYTES (10 * G)

/* Watermarks of 500 MiB and 2.5 GiB. */
#define LOW ",low_watermark_ratio:0.048828125,high_watermark_ratio:0.25"
#define GROWING "bfc,preallocate:false"
#define CLASSIC "mps,design:classic"
#define PLACEMENT "mps"
#define THRESHOLD "mps,mps_large_alloc_threshold_mb:64"

typedef struct {
    const char *name, *allocator, *script;
    uint64_t granted_bytes;  /* To the last request; 0 if it fails. */
    uint64_t reserved_bytes; /* At the end. */
    uint64_t offset;         /* If not 0: of the last block from the first. */
    uint64_t limit_bytes;    /* 0 for none. */
} scenario;

static const scenario scenarios[] = {
    {"bfc/preallocates", "bfc", "a0=1", 256, 7680 * M},
    {"bfc/fraction", "bfc,memory_fraction:0.1", "a0=1G a1=1", 0, G},
    {"bfc/first-region", GROWING, "a0=1M", M, 2 * M},
    {"bfc/pads", GROWING, "a0=1M a1=3M", 4 * M, 6 * M},
    {"bfc/doubles-to-fit", GROWING, "a0=1M a1=3M a2=100M", 128 * M, 134 * M},
    {"bfc/reuses", GROWING, "a0=1M a1=3M a2=100M a3=1M", M, 134 * M, M},
    {"bfc/does-not-double-twice", GROWING, "a0=1M a1=3M a2=100M a3=1M a4=200", 256, 262 * M},
    {"bfc/splits-off-128MiB", GROWING, "a0=384M", 384 * M, 512 * M},
    {"bfc/pads-below-128MiB", GROWING, "a0=385M", 512 * M, 512 * M},
    {"bfc/fragmentation-fraction", GROWING ",fragmentation_fraction:0.001", "a0=100M", 100 * M,
     128 * M},
    {"bfc/grows-to-the-limit", GROWING, "a0=64M a1=30M", 36 * M, 100 * M, .limit_bytes = 100 * M},
    {"bfc/keeps-regions", GROWING, "a0=64M f0 flush a1=70M", 0, 64 * M, .limit_bytes = 100 * M},
    {"bfc/collects", GROWING ",garbage_collection:true", "a0=64M f0 a1=70M", 100 * M, 100 * M,
     .limit_bytes = 100 * M},
    {"bfc/collects-only-to-fit", GROWING ",garbage_collection:true", "a0=64M f0 a1=101M", 0, 64 * M,
     .limit_bytes = 100 * M},
    {"bfc/streams-share", GROWING, "a0=2M f0 a1=2M@7", 2 * M, 2 * M},

    {"rmm-pool/doubles", "rmm-pool", "a0=1M a1=1M a2=1M a3=3M", 3 * M, 8 * M},
    {"rmm-pool/pieces-stay-apart", "rmm-pool", "a0=1M a1=1M a2=1M a3=3M f0 f1 f2 f3 a4=5M", 5 * M,
     16 * M},
    {"rmm-pool/half-of-the-rest", "rmm-pool,maximum:1GiB", "a0=1", 256, 512 * M},
    {"rmm-pool/maximum", "rmm-pool,initial:256,maximum:1024", "a0=1024", 0, 256},
    {"rmm-pool/reclaims", "rmm-pool,initial:256,maximum:1024,reclaim:true", "a0=1024", 1024, 1024},
    {"rmm-pool/reclaims-only-idle", "rmm-pool,maximum:1024,reclaim:true", "a0=1 a1=1024", 0, 512},
    {"rmm-pool/halves", "rmm-pool", "a0=64M a1=1M", M, 80 * M, .limit_bytes = 90 * M},
    {"rmm-pool/borrows", "rmm-pool,initial:4MiB", "a0=1M a1=1M@7", M, 4 * M, M},
    {"rmm-pool/own-list-first", "rmm-pool,initial:4MiB", "a0=1M a1=2M@7 f1=0@7 a2=1M@7", M, 4 * M,
     M},
    {"rmm-pool/gathers", "rmm-pool,initial:4MiB", "a0=1M a1=2M@7 f1=0@7 a2=3M@8", 3 * M, 4 * M, M},

    {"rmm-binning/stocks-every-bin", "rmm-binning", "a0=1", 256 * K, 992 * M},
    {"rmm-binning/next-bin", "rmm-binning", "a0=262145", 512 * K, 992 * M},
    {"rmm-binning/largest-bin", "rmm-binning", "a0=4M", 4 * M, 992 * M},
    {"rmm-binning/pool", "rmm-binning", "a0=5M", 5 * M, 1984 * M},
    {"rmm-binning/first-in-first-out", "rmm-binning", "a0=1 f0 a1=1@7", 256 * K, 992 * M, 256 * K},
    {"rmm-binning/freeing-stream", "rmm-binning", "a0=1 a1=1 f1=0@7 a2=1@7", 256 * K, 992 * M,
     256 * K},
    {"rmm-binning/own-bins", "rmm-binning,smallest_bin:1KiB,largest_bin:2KiB", "a0=1", K, 384 * K},
    {"rmm-binning/no-room-to-start", "rmm-binning", "a0=1", 0, 480 * M, .limit_bytes = 900 * M},

    {"rmm-arena/half", "rmm-arena", "a0=1", 256, 5 * G},
    {"rmm-arena/limit", "rmm-arena", "a0=1", 256, G, .limit_bytes = G},
    {"rmm-arena/per-stream", "rmm-arena,size:8MiB", "a0=256 a1=256@7", 256, 8 * M, M},
    {"rmm-arena/global", "rmm-arena,size:8MiB", "a0=256 a1=256@7 a2=3M", 3 * M, 8 * M, 2 * M},
    {"rmm-arena/keeps-empty", "rmm-arena,size:8MiB", "a0=256 f0 a1=2M", 2 * M, 8 * M, M},
    {"rmm-arena/defragments", "rmm-arena,size:8MiB", "a0=256 a1=256@7 a2=3M f0 f1 f2 a3=8M", 8 * M,
     8 * M},
    {"rmm-arena/first-fit", "rmm-arena", "a0=1K a1=3K a2=1K a3=1K a4=1K f1 f3 a5=1K", K, 5 * G, K},
    {"rmm-arena/shares-a-tail", "rmm-arena,size:2560KiB", "a0=2M a1=1K", K, 2560 * K, 2 * M},
    {"rmm-arena/never-grows", "rmm-arena,size:8MiB", "a0=1 a1=7340033", 0, 8 * M},

    {"mps/small-heap", CLASSIC, "a0=1000", 1024, 8 * M},
    {"mps/large-heap", CLASSIC, "a0=10M", 10 * M, G},
    {"mps/dedicated-heap", CLASSIC, "a0=513M", 513 * M, 514 * M},
    {"mps/whole-buffer", CLASSIC, "a0=1M f0 a1=256", M, 8 * M},
    {"mps/never-merges", CLASSIC, "a0=8M a1=8M a2=8M a3=8M f0 f1 f2 f3 a4=9M", 9 * M, 64 * M},
    {"mps/any-heap-with-room", CLASSIC, "a0=10M a1=2M", 2 * M, G, 10 * M},
    {"mps/most-slack", CLASSIC, "a0=42M f0 a1=10M", 42 * M, G},
    {"mps/too-much-slack", CLASSIC, "a0=43M f0 a1=10M", 10 * M, G, 43 * M},
    {"mps/destroys-oversize", CLASSIC, "a0=600M f0 a1=10M", 10 * M, 600 * M},
    {"mps/oldest-on-a-tie", CLASSIC, "a0=1K a1=1K a2=1K f2 f1 a3=1K", K, 8 * M, K},
    {"mps/flush", CLASSIC, "a0=10M a1=1K f0 flush", K, 8 * M},
    {"mps/tiny", CLASSIC ",private_storage:true", "a0=9 a1=8", 256, 16 * M},
    {"mps/buckets", CLASSIC ",buckets:true", "a0=513M", 528 * M, 528 * M},
    {"mps/buckets-keep-the-heap", CLASSIC ",buckets:true", "a0=511M", 511 * M, G},
    {"mps/buckets-replace", CLASSIC ",buckets:true", "a0=512M f0 a1=576M", 576 * M, 576 * M},
    {"mps/pressure", CLASSIC LOW, "a0=600M a1=11M", 11 * M, 612 * M},
    {"mps/collects", CLASSIC LOW, "a0=512M a1=20M a2=30M f1 f2 a3=40M", 40 * M, 552 * M},
    {"mps/collects-the-older", CLASSIC ",low_watermark_ratio:0.25",
     "a0=1G a1=600M a2=700M a3=512M f3 f2 a4=512M f1 a5=800M", 800 * M, 2936 * M},
    {"mps/high-watermark", CLASSIC LOW, "a0=2G a1=513M", 0, 2 * G},
    {"mps/releases-to-fit", CLASSIC LOW, "a0=2G f0 a1=2100M", 2100 * M, 2100 * M},
    {"mps/no-watermark", CLASSIC ",high_watermark_ratio:0", "a0=30G", 30 * G, 30 * G},
    {"mps/older-release", "mps,release:2.13", "a0=1M f0 a1=256", M, 8 * M},
    {"mps/threshold/own-heap", THRESHOLD, "a0=100M", 100 * M, 100 * M},
    {"mps/threshold/below", THRESHOLD, "a0=62M", 62 * M, G},
    {"mps/threshold/shuns-other-heaps", THRESHOLD, "a0=10M a1=64M", 64 * M, G + 64 * M},
    {"mps/threshold/keeps-others-out", THRESHOLD, "a0=100M f0 a1=2M", 2 * M, 132 * M},
    {"mps/threshold/reuses", THRESHOLD, "a0=200M f0 a1=100M", 100 * M, 200 * M},
    {"mps/threshold/trims-both-kinds", THRESHOLD LOW, "a0=600M f0 a1=2M", 2 * M, 32 * M},
    {"mps/placement/merges", PLACEMENT, "a0=8M a1=8M a2=8M a3=8M f0 f1 f2 f3 a4=9M", 9 * M, 32 * M},
    {"mps/placement/splits", PLACEMENT, "a0=1M f0 a1=256", 256, 8 * M},
    {"mps/placement/keeps-a-remainder", PLACEMENT, "a0=4M f0 a1=3584K", 4 * M, 32 * M},
    {"mps/placement/prefers-a-buffer", PLACEMENT, "a0=8M a1=8M a2=8M a3=4352K f3 a4=4M", 4352 * K,
     32 * M, 24 * M},
    {"mps/placement/flush", PLACEMENT, "a0=8M a1=8M a2=1 f0 f1 flush", 256, 8 * M},
    {"mps/placement/trims", PLACEMENT LOW, "a0=512M a1=20M f1 a2=20M f0 a3=8M f3 f2 a4=528M",
     528 * M, 548 * M},

    {"tlsf/grain", "tlsf", "a0=1 a1=17", 32, 2 * M, 16},
    {"tlsf/coarse", "tlsf,grain:512,region:64KiB", "a0=1", 512, 64 * K},
    {"tlsf/newest-first", "tlsf", "a0=1K a1=1K a2=1K a3=1K f0 f2 a4=1K", K, 2 * M, 2 * K},
    {"tlsf/same-size-again", "tlsf", "a0=16 a1=70000 a2=16 f1 a3=70000", 70000, 2 * M, 16},
    {"tlsf/merges", "tlsf", "a0=1M a1=512K f0 f1 a2=2M", 2 * M, 2 * M},
    {"tlsf/grows-by-a-share", "tlsf", "a0=128M a1=1", 16, 144 * M},
    {"tlsf/settles", "tlsf", "a0=1M", M, M, .limit_bytes = M},
    {"tlsf/makes-room", "tlsf", "a0=64M f0 a1=70M", 70 * M, 70 * M, .limit_bytes = 100 * M},

    {"buddy/rounds", "buddy", "a0=16 a1=33", 64, 2 * M, 64},
    {"buddy/own-region", "buddy", "a0=5M", 8 * M, 8 * M},
    {"buddy/merges", "buddy", "a0=1 a1=1M f0 f1 a2=2M", 2 * M, 2 * M},
    {"buddy/only-pairs-merge", "buddy", "a0=512K a1=512K a2=512K a3=512K f1 f2 a4=1M", M, 4 * M},
};

static void test_scenario(const void *data) {
    const scenario *want = data;
    g_autoptr(GError) error = NULL;
    g_autoptr(rig_trace) trace = test_trace(want->script);
    g_autoptr(rig_target_spec) sim = rig_target_spec_parse(NULL, NULL);
    g_autoptr(rig_allocator_spec) spec = rig_allocator_spec_parse(want->allocator, &error);
    g_assert_no_error(error);
    rig_job job = {trace, spec, sim, RIG_UNBOUNDED, .measured = true};
    job.bounds.card_bytes = DEVICE_BYTES;
    job.bounds.limit_bytes = want->limit_bytes ? want->limit_bytes : RIG_UNLIMITED;
    g_autoptr(rig_replay) replay = rig_replay_open(&job, &error);
    g_assert_no_error(error);

    rig_block first = {0};
    rig_block last = {0};
    for (size_t i = 0; i < trace->events.count; i++) {
        bool running = rig_replay_advance(replay, i + 1);
        const rig_event *event = &trace->events.items[i];
        if (event->kind == RIG_EVENT_ALLOC)
            last = running ? *rig_replay_block(replay, event->slot) : (rig_block){0};
        first = i == 0 ? last : first;
    }
    g_assert_cmpuint(last.bytes, ==, want->granted_bytes);
    g_assert_cmpuint(rig_replay_usage(replay).reserved_bytes, ==, want->reserved_bytes);
    if (want->offset)
        g_assert_cmpuint(last.address - first.address, ==, want->offset);
}

/* 0.9 of 7680 MiB, twice, in single precision. */
static void test_bfc_backs_off(void) {
    g_autoptr(rig_trace) trace = test_trace("a0=1");
    g_autoptr(rig_target_spec) sim = rig_target_spec_parse(NULL, NULL);
    g_autoptr(rig_allocator_spec) spec = rig_allocator_spec_parse("bfc", NULL);
    rig_job job = {trace, spec, sim, RIG_UNBOUNDED};
    job.bounds.card_bytes = DEVICE_BYTES;
    job.bounds.capacity_bytes = 6500 * M;
    rig_outcome outcome;
    g_assert_true(rig_replay_whole(&job, &outcome, NULL));
    g_assert_cmpuint(outcome.peak.reserved_bytes, ==, 6522981376);
}

static void test_bad_options(void) {
    static const char *const texts[] = {
        "mps,high_watermark_ratio:1",
        "mps,release:2.15,mps_large_alloc_threshold_mb:64",
        "rmm-pool,initial:100",
        "rmm-pool,initial:2MiB,maximum:1MiB",
        "rmm-binning,smallest_bin:8MiB",
        "rmm-binning,largest_bin:3MiB",
        "rmm-arena,size:1KiB",
        "tlsf,grain:48",
        "tlsf,region:1000",
        "buddy,region:3MiB",
        "bfc,memory_fraction:2",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        g_autoptr(GError) error = NULL;
        g_assert_null(rig_allocator_spec_parse(texts[i], &error));
        g_assert_true(g_str_has_prefix(error->message, "allocator "));
    }
}

int main(int argc, char **argv) {
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(scenarios); i++) {
        g_autofree char *path = g_strconcat("/", scenarios[i].name, NULL);
        g_test_add_data_func(path, &scenarios[i], test_scenario);
    }
    g_test_add_func("/bfc/backs-off", test_bfc_backs_off);
    g_test_add_func("/bad-options", test_bad_options);
    return g_test_run();
}
