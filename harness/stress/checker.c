#include "stress/checker.h"

#include "stress/audit.h"
#include "stress/guard.h"
#include "stress/stamp.h"

#include <pthread.h>

/* Walks are spaced so that they cost a fixed share of the time, however many blocks there are. */
enum { FEWEST_CALLS_PER_WALK = 256, CALLS_PER_SPAN = 16 };

typedef struct {
    uint64_t bytes;
    rig_origin origin;
} request;

struct rig_checker {
    rig_allocator_spec wrapped;
    const rig_allocator_table *table;
    rig_allocator *allocator;
    rig_allocator_setup setup;
    rig_device *stamped; /* The device, if it has bytes. */
    uint32_t pools;
    rig_fault fault;
    rig_tally tally;
    bool threaded, measured, winding_up;
    /* Guards the ledger and the requests. It is never held across a call to the allocator. */
    pthread_mutex_t lock;
    rig_ledger ledger;
    request largest_granted, latest_granted, smallest_refused;
    uint64_t calls_until_walk;
};

static rig_ledger *lock(rig_checker *checker) {
    if (checker->threaded)
        pthread_mutex_lock(&checker->lock);
    return &checker->ledger;
}

static void unlock(rig_checker *checker) {
    if (checker->threaded)
        pthread_mutex_unlock(&checker->lock);
}

static bool promises(const rig_checker *checker, uint32_t flag) {
    return checker->table->flags & flag;
}

static bool refuses(void *context, const rig_call *call) {
    (void)call;
    rig_checker *checker = context;
    if (checker->winding_up)
        return false;
    uint64_t number = ++checker->tally.refusable_calls;
    return checker->fault.lasting ? number >= checker->fault.call : number == checker->fault.call;
}

static void sees(void *context, const rig_call *call) {
    rig_checker *checker = context;
    rig_ledger *ledger = lock(checker);
    uint64_t before_bytes = ledger->reserved_bytes;
    rig_ledger_see(ledger, call);
    /* As in PyTorch, the last page may cross the limit. */
    uint64_t bytes = call->kind == RIG_CALL_CREATE_PAGE ? before_bytes : ledger->reserved_bytes;
    if (ledger->reserved_bytes > before_bytes && bytes > checker->setup.limit_bytes)
        rig_found(RIG_FOUND_OVER_LIMIT, "it holds %" PRIu64 " bytes under a limit of %" PRIu64,
                  ledger->reserved_bytes, checker->setup.limit_bytes);
    unlock(checker);
}

static rig_allocator_figures measure(const rig_checker *checker) {
    rig_allocator_figures figures = {RIG_UNKNOWN, RIG_UNKNOWN, RIG_UNKNOWN, RIG_UNKNOWN};
    if (checker->measured) {
        rig_guard_enter("measure");
        checker->table->measure(checker->allocator, &figures);
        rig_audit_figures(&checker->ledger, &figures);
    }
    return figures;
}

static void audit(rig_checker *checker) {
    rig_allocator_figures figures = measure(checker);
    uint64_t spans = 0;
    if (checker->table->walk && checker->ledger.sees_memory) {
        rig_guard_enter("walk");
        spans = rig_audit_walk(&checker->ledger, checker->table, checker->allocator, &figures);
    }
    checker->calls_until_walk = FEWEST_CALLS_PER_WALK + CALLS_PER_SPAN * spans;
}

static void check_grant(const rig_checker *checker, const request *asked, const rig_block *block) {
    if (block->bytes < asked->bytes)
        rig_found(RIG_FOUND_TOO_SMALL, "it granted %" PRIu64 " bytes for a request of %" PRIu64,
                  block->bytes, asked->bytes);
    uint32_t alignment = MAX(checker->table->alignment_bytes, 1);
    if (promises(checker, RIG_HONOURS_ALIGNMENT))
        alignment = MAX(alignment, asked->origin.alignment_bytes);
    if (block->bytes && block->address & (alignment - 1))
        rig_found(RIG_FOUND_MISALIGNED, "the block of " RIG_PLACE " is not aligned to %u bytes",
                  block->bytes, block->address, alignment);
}

static void note_refusal(rig_checker *checker, const request *asked, rig_status status) {
    if (status != RIG_OUT_OF_MEMORY && status != RIG_NO_HOST_MEMORY)
        rig_found(RIG_FOUND_BAD_STATUS,
                  "it answered a request for %" PRIu64 " bytes with status %d, which is neither "
                  "success nor a lack of memory",
                  asked->bytes, status);
    lock(checker);
    checker->tally.refused_requests++;
    if (!checker->smallest_refused.bytes || asked->bytes < checker->smallest_refused.bytes)
        checker->smallest_refused = *asked;
    unlock(checker);
}

/* Returns NULL if the allocator refuses. */
static rig_tenant *ask(rig_checker *checker, const request *asked) {
    rig_block block = {0};
    rig_guard_enter("allocate");
    rig_status status =
        checker->table->allocate(checker->allocator, asked->bytes, &asked->origin, &block);
    if (status != RIG_OK) {
        note_refusal(checker, asked, status);
        return NULL;
    }
    check_grant(checker, asked, &block);
    if (promises(checker, RIG_NO_MEMORY))
        block.bytes = 0;
    rig_tenant *tenant = rig_ledger_admit(lock(checker), &block, &asked->origin);
    checker->latest_granted = *asked;
    if (asked->bytes > checker->largest_granted.bytes)
        checker->largest_granted = *asked;
    unlock(checker);
    if (checker->stamped)
        rig_stamp_write(checker->stamped, &block);
    return tenant;
}

static void give_back(rig_checker *checker, rig_tenant *tenant, const rig_origin *origin) {
    rig_block block = rig_tenant_block(tenant);
    rig_guard_enter("free");
    if (checker->stamped)
        rig_stamp_check(checker->stamped, &block);
    rig_ledger_dismiss(lock(checker), tenant, origin->stream);
    unlock(checker);
    checker->table->free(checker->allocator, &block, origin);
}

/* The replay's blocks have the tenant as their handle, or NULL if they were refused. */
static rig_status allocate(rig_allocator *self, uint64_t bytes, const rig_origin *origin,
                           rig_block *block) {
    rig_checker *checker = (rig_checker *)self;
    rig_tenant *tenant = ask(checker, &(request){bytes, *origin});
    /* A request for nothing may be given a real block, so only a lack of memory excuses this. */
    if (!tenant && bytes == 0 && !checker->fault.call && !checker->threaded &&
        ask(checker, &(request){1, *origin}))
        rig_found(RIG_FOUND_BAD_STATUS, "it refused a request for 0 bytes, but grants one for 1");
    *block = tenant ? rig_tenant_block(tenant) : (rig_block){0};
    block->handle = tenant;
    if (!checker->threaded && --checker->calls_until_walk == 0)
        audit(checker);
    else
        measure(checker);
    return RIG_OK;
}

static void free_block(rig_allocator *self, const rig_block *block, const rig_origin *origin) {
    rig_checker *checker = (rig_checker *)self;
    if (block->handle)
        give_back(checker, block->handle, origin);
    measure(checker);
}

static rig_status use_on_stream(rig_allocator *self, const rig_block *block, rig_stream stream) {
    rig_checker *checker = (rig_checker *)self;
    rig_tenant *tenant = block->handle;
    if (!tenant)
        return RIG_OK;
    tenant->late_stream = stream;
    rig_block own = rig_tenant_block(tenant);
    rig_guard_enter("use_on_stream");
    rig_status status = checker->table->use_on_stream(checker->allocator, &own, stream);
    rig_guard_need(status != RIG_NO_HOST_MEMORY);
    if (status != RIG_OK)
        rig_found(RIG_FOUND_BAD_STATUS, "it failed with status %d", status);
    return RIG_OK;
}

static void flush(rig_allocator *self) {
    rig_checker *checker = (rig_checker *)self;
    rig_guard_enter("flush");
    if (checker->table->flush)
        checker->table->flush(checker->allocator);
    measure(checker);
}

static void retire_pool(rig_allocator *self, uint32_t pool) {
    rig_checker *checker = (rig_checker *)self;
    rig_guard_enter("retire_pool");
    if (checker->table->retire_pool)
        checker->table->retire_pool(checker->allocator, pool);
}

static void expect_nothing_held(const rig_checker *checker, const char *when) {
    const rig_ledger *ledger = &checker->ledger;
    unsigned fences = g_hash_table_size(ledger->order.fences);
    if (ledger->reserved_bytes || ledger->range_count || fences)
        rig_found(RIG_FOUND_LEAK,
                  "%s, the target still counts: bytes %" PRIu64 ", address ranges %" PRIu64
                  ", fences %u",
                  when, ledger->reserved_bytes, ledger->range_count, fences);
}

static rig_status bring_up(rig_checker *checker, rig_message *why) {
    rig_guard_enter("create");
    rig_status status = checker->table->create(&checker->setup, &checker->allocator, why);
    if (status != RIG_OK)
        expect_nothing_held(checker, "after create has failed");
    return status;
}

/* `survivor` is the one block that is still live, or NULL. */
static void take_down(rig_checker *checker, rig_tenant *survivor) {
    /* A native allocator cannot be made to let go of a live block. */
    if (survivor && checker->ledger.sees_memory)
        rig_ledger_dismiss(&checker->ledger, survivor, survivor->origin.stream);
    else if (survivor)
        give_back(checker, survivor, &(rig_origin){0});
    checker->setup.target->synchronize(checker->setup.target);
    rig_guard_enter("destroy");
    checker->table->destroy(checker->allocator);
    expect_nothing_held(checker, "after destroy");
}

static rig_status create(const rig_allocator_setup *setup, rig_allocator **self, rig_message *why) {
    rig_checker *checker = setup->context;
    checker->setup = *setup;
    checker->setup.measured = checker->measured;
    checker->setup.context = NULL;
    rig_device *device = rig_device_of(setup->target);
    checker->stamped = rig_device_has_bytes(device) ? device : NULL;
    *self = (rig_allocator *)checker;
    checker->tally.creation = bring_up(checker, why);
    checker->tally.why = *why;
    return checker->tally.creation;
}

static void empty_out(rig_checker *checker) {
    for (size_t i = 0; i < checker->ledger.every_tenant.count; i++) {
        rig_tenant *tenant = checker->ledger.every_tenant.items[i];
        rig_origin origin = tenant->origin;
        if (tenant->live)
            give_back(checker, tenant, &origin);
    }
    checker->setup.target->synchronize(checker->setup.target);
    audit(checker);
}

static void flush_all(rig_checker *checker) {
    for (uint32_t pool = 1; pool < checker->pools; pool++)
        retire_pool((rig_allocator *)checker, pool);
    flush((rig_allocator *)checker);
    if (promises(checker, RIG_FLUSH_RETURNS_ALL) && checker->ledger.reserved_bytes)
        rig_found(RIG_FOUND_LEAK,
                  "with every block freed, a flush leaves %" PRIu64 " bytes reserved, though it "
                  "promises RIG_FLUSH_RETURNS_ALL",
                  checker->ledger.reserved_bytes);
    audit(checker);
}

/* Returns a request that an allocator with nothing live should serve as a new one would. */
static request fair_request(const rig_checker *checker) {
    request fair =
        promises(checker, RIG_KEEPS_SPLITS) ? checker->latest_granted : checker->largest_granted;
    if (checker->largest_granted.bytes == 0)
        fair = checker->smallest_refused;
    fair.origin.pool = 0;
    return fair;
}

static void expect_a_new_one_to_refuse(rig_checker *checker, const request *fair) {
    if (bring_up(checker, &(rig_message){0}) != RIG_OK)
        return;
    if (ask(checker, fair))
        rig_found(RIG_FOUND_NO_RECOVERY,
                  "with every block freed, it refuses %" PRIu64
                  " bytes that a new instance grants: "
                  "it has lost memory or missed a merge, unless it means to (RIG_KEEPS_SPLITS)",
                  fair->bytes);
    take_down(checker, NULL);
}

static void destroy(rig_allocator *self) {
    rig_checker *checker = (rig_checker *)self;
    checker->winding_up = true;
    rig_guard_whereabouts->event = RIG_NO_EVENT;
    rig_tally tally = checker->tally;
    request fair = fair_request(checker);
    audit(checker);
    empty_out(checker);
    flush_all(checker);
    rig_tenant *survivor = ask(checker, &fair);
    take_down(checker, survivor);
    if (!survivor)
        expect_a_new_one_to_refuse(checker, &fair);
    checker->tally = tally;
}

rig_checker *rig_checker_attach(rig_job *job, rig_fault fault, bool threaded) {
    const rig_allocator_table *table = &job->allocator->table;
    rig_checker *checker = g_new(rig_checker, 1);
    *checker = (rig_checker){.wrapped = *job->allocator,
                             .table = table,
                             .pools = job->trace->summary.pools,
                             .fault = fault,
                             .threaded = threaded,
                             .measured = job->measured && table->measure && !threaded,
                             .lock = PTHREAD_MUTEX_INITIALIZER,
                             .calls_until_walk = FEWEST_CALLS_PER_WALK};
    rig_ledger_init(&checker->ledger, table);
    checker->wrapped.table = (rig_allocator_table){
        .name = table->name,
        .flags = table->flags,
        .only_target = table->only_target,
        .create = create,
        .destroy = destroy,
        .allocate = allocate,
        .free = free_block,
        .use_on_stream = table->use_on_stream ? use_on_stream : NULL,
        .flush = flush,
        .retire_pool = retire_pool,
    };
    /* The checker times each call and judges each grant itself. */
    checker->wrapped.foreign = false;
    job->allocator = &checker->wrapped;
    job->watcher = (rig_device_watcher){refuses, sees, checker};
    job->measured = false;
    job->on_miss = NULL;
    job->context = checker;
    return checker;
}

void rig_checker_free(rig_checker *checker) {
    rig_ledger_clear(&checker->ledger);
    g_free(checker);
}

rig_tally rig_checker_tally(const rig_checker *checker) {
    return checker->tally;
}
