/* What holds for every built-in policy, on every target. CUDA's driver is the fake one. */
#include "builtin.h"
#include "support/subject.h"
#include "support/virtual_gpu.h"

#define CARD_BYTES (4 * RIG_GIB)

/* Settings that take a policy down other paths than its defaults do. */
static const char *const variants[] = {
    "torch,expandable_segments:True",
    "torch,max_split_size_mb:24,roundup_power2_divisions:4",
    "bfc,preallocate:false,garbage_collection:true",
    "rmm-pool,initial:8MiB,maximum:1GiB,reclaim:true",
    "rmm-binning,smallest_bin:256,largest_bin:4KiB",
    "mps,design:classic,buckets:true,private_storage:true,low_watermark_ratio:0.001",
    "mps,design:classic",
    "mps,mps_large_alloc_threshold_mb:4,low_watermark_ratio:0.001",
    "mps,design:placement,low_watermark_ratio:0.001",
    "tlsf,grain:256,region:4KiB",
};

static void test_churn(rig_job *job) {
    test_subject subject;
    test_subject_open(&subject, job);
    for (unsigned round = 0; round < 60; round++) {
        g_assert_cmpuint(test_subject_churn(&subject, 25), ==, 0);
        test_subject_audit(&subject);
    }
    test_subject_close(&subject);
}

static void test_flush(rig_job *job) {
    test_subject subject;
    test_subject_open(&subject, job);
    const rig_allocator_table *table = subject.table;
    for (unsigned round = 0; round < 8; round++) {
        test_subject_churn(&subject, 100);
        if (round % 2)
            test_subject_empty(&subject);
        rig_allocator_figures before = test_subject_audit(&subject);
        uint64_t reserved_bytes = test_subject_reserved_bytes(&subject);
        if (table->flush)
            table->flush(subject.allocator);
        /* More may go: a flush also ends the frees that wait for another stream. */
        g_assert_cmpuint(reserved_bytes - test_subject_reserved_bytes(&subject), >=,
                         before.free_bytes - before.stranded_bytes);
        rig_allocator_figures after = test_subject_audit(&subject);
        g_assert_cmpuint(after.stranded_bytes, ==, after.free_bytes);
    }
    if (table->flags & RIG_FLUSH_RETURNS_ALL)
        g_assert_cmpuint(test_subject_reserved_bytes(&subject), ==, 0);
    test_subject_close(&subject);
}

static void test_reuse(rig_job *job) {
    test_subject subject;
    test_subject_open(&subject, job);
    for (uint64_t bytes = 1; bytes < 64 * RIG_MIB; bytes = 3 * bytes + 1) {
        uint64_t first_bytes = 0;
        for (unsigned round = 0; round < 4; round++) {
            g_assert_true(test_subject_allocate(&subject, 0, bytes, (rig_origin){0}));
            first_bytes = round ? first_bytes : test_subject_reserved_bytes(&subject);
            g_assert_cmpuint(test_subject_reserved_bytes(&subject), <=, first_bytes);
            test_subject_free(&subject, 0);
        }
    }
    test_subject_close(&subject);
}

static void test_limit(rig_job *job) {
    job->bounds.limit_bytes = 48 * RIG_MIB;
    test_subject subject;
    test_subject_open(&subject, job);
    g_assert_cmpuint(test_subject_churn(&subject, 1000), >, 0);
    g_assert_false(test_subject_allocate(&subject, 0, RIG_MAX_BYTES, (rig_origin){0}));
    test_subject_audit(&subject);
    /* PyTorch lets a mapped page overshoot its cap. */
    uint64_t overshoot_bytes = strstr(job->allocator->text, "expandable") ? 20 * RIG_MIB : 0;
    g_assert_cmpuint(rig_device_read(subject.device)->peak_reserved_bytes, <=,
                     job->bounds.limit_bytes + overshoot_bytes);
    test_subject_close(&subject);
}

/* Refuses the calls from `first` to `last`, counted from 1. */
typedef struct {
    unsigned first, last, calls;
} outage;

static bool is_out(void *context, const rig_call *call) {
    (void)call;
    outage *plan = context;
    return ++plan->calls >= plan->first && plan->calls <= plan->last;
}

/* Returns whether the workload got as far as the outage. */
static bool survives(rig_job *job, outage plan) {
    job->watcher = (rig_device_watcher){.refuses = is_out, .context = &plan};
    test_subject subject;
    test_subject_open(&subject, job);
    test_subject_churn(&subject, 30);
    bool reached = plan.calls >= plan.first;
    test_subject_audit(&subject);
    plan.last = 0;
    g_assert_cmpuint(test_subject_churn(&subject, 20), ==, 0);
    test_subject_audit(&subject);
    test_subject_close(&subject);
    return reached;
}

static void test_refusals(rig_job *job) {
    for (unsigned call = 1; survives(job, (outage){call, call}); call++)
        survives(job, (outage){call, UINT_MAX});
}

static void count_ordering(void *context, const rig_call *call) {
    *(unsigned *)context += call->kind == RIG_CALL_RELEASE || call->kind == RIG_CALL_SYNCHRONIZE ||
                            call->kind == RIG_CALL_WAIT_FENCE ||
                            call->kind == RIG_CALL_JOIN_FENCE ||
                            (call->kind == RIG_CALL_QUERY_FENCE && call->passed);
}

static void test_streams(rig_job *job) {
    unsigned orderings = 0;
    job->watcher = (rig_device_watcher){.sees = count_ordering, .context = &orderings};
    test_subject subject;
    test_subject_open(&subject, job);
    const rig_block *block = &subject.slots[0].block;
    for (uint64_t bytes = 1; bytes < 64 * RIG_MIB; bytes *= 7) {
        g_assert_true(test_subject_allocate(&subject, 0, bytes, (rig_origin){.stream = 1}));
        rig_block freed = *block;
        orderings = 0;
        test_subject_free(&subject, 0);
        g_assert_true(test_subject_allocate(&subject, 0, bytes, (rig_origin){.stream = 2}));
        g_assert_true(orderings > 0 || block->address >= freed.address + freed.bytes ||
                      freed.address >= block->address + block->bytes);
        test_subject_free(&subject, 0);
    }
    test_subject_close(&subject);
}

static void record_growth(void *context, const rig_call *call) {
    rig_recording *recording = context;
    rig_recorded_call recorded = {call->address, call->bytes};
    recorded.kind = call->kind == RIG_CALL_MAP ? RIG_RECORDED_MAP : RIG_RECORDED_ACQUIRE;
    if (call->kind == RIG_CALL_ACQUIRE || call->kind == RIG_CALL_MAP)
        g_assert_true(rig_array_push(&recording->calls, recorded));
}

/* Returns a digest of the reserved bytes after each step. */
static uint64_t trace_reserved_bytes(const rig_job *job) {
    test_subject subject;
    test_subject_open(&subject, job);
    uint64_t digest = 0;
    for (unsigned round = 0; round < 1000; round++) {
        test_subject_churn(&subject, 1);
        digest = 31 * digest + test_subject_reserved_bytes(&subject);
    }
    test_subject_close(&subject);
    return digest;
}

static void test_same_as_sim(rig_job *job) {
    g_autoptr(rig_trace) addresses = rig_trace_new(NULL);
    job->watcher = (rig_device_watcher){.sees = record_growth, .context = &addresses->recording};
    uint64_t digest = trace_reserved_bytes(job);
    g_autoptr(rig_target_spec) sim = rig_target_spec_parse("sim", NULL);
    rig_job again = {addresses, job->allocator, sim, job->bounds};
    g_assert_cmpuint(trace_reserved_bytes(&again), ==, digest);
}

typedef struct {
    const char *name;
    void (*run)(rig_job *job);
    const char *only_target;
} property;

static const property properties[] = {
    {"churn", test_churn},
    {"flush", test_flush},
    {"reuse", test_reuse},
    {"limit", test_limit},
    {"refusals", test_refusals},
    {"streams", test_streams},
    {"same-as-sim", test_same_as_sim, "cpu"},
};

typedef struct {
    const char *allocator, *target;
    const property *property;
} test_case;

static void run_case(const void *data) {
    const test_case *which = data;
    g_autoptr(GError) error = NULL;
    g_autoptr(rig_target_spec) target = rig_target_spec_parse(which->target, &error);
    g_assert_no_error(error);
    g_autoptr(rig_allocator_spec) allocator = rig_allocator_spec_parse(which->allocator, &error);
    g_assert_no_error(error);
    rig_job job = {.allocator = allocator, .target = target, .bounds = RIG_UNBOUNDED};
    job.bounds.card_bytes = CARD_BYTES;
    which->property->run(&job);
}

static void add_cases(const char *allocator, const char *target) {
    for (const property *each = properties; each < properties + G_N_ELEMENTS(properties); each++) {
        g_autofree char *path = g_strdup_printf("/%s/%s/%s", target, allocator, each->name);
        test_case which = {allocator, target, each};
        if (!each->only_target || strcmp(each->only_target, target) == 0)
            g_test_add_data_func_full(path, g_memdup2(&which, sizeof which), run_case, g_free);
    }
}

int main(int argc, char **argv) {
    g_test_init(&argc, &argv, NULL);
    load_virtual_gpu();
    for (const rig_driver *const *driver = rig_drivers; *driver; driver++) {
        for (const rig_allocator_table *const *table = rig_builtin_allocators; *table; table++) {
            if ((*table)->kind != RIG_KIND_NATIVE && !((*table)->flags & RIG_NO_MEMORY))
                add_cases((*table)->name, (*driver)->name);
        }
        for (size_t i = 0; i < G_N_ELEMENTS(variants); i++)
            add_cases(variants[i], (*driver)->name);
    }
    return g_test_run();
}
