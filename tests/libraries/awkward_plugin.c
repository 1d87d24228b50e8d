/* A plugin that is wrong in the way that the variable AWKWARD names. */
#include <allocrig/allocator.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool is(const char *way) {
    const char *chosen = getenv("AWKWARD");
    return chosen && strcmp(chosen, way) == 0;
}

static bool measured;
static pid_t loader;

/* For the ways `hangs-in-HOOK`. No signal but SIGKILL ends it. */
static void hang_if(const char *way) {
    if (!is(way))
        return;
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    pause();
}

static rig_status create(const rig_allocator_setup *setup, rig_allocator **allocator,
                         rig_message *why) {
    *allocator = (rig_allocator *)setup->target;
    snprintf(why->text, sizeof why->text, "the moon is in the wrong phase");
    measured = setup->measured;
    hang_if("hangs-in-create");
    if (!measured)
        hang_if("hangs-when-timed");
    /* Only a replay that comes after the measured and the timed one meets these two. */
    if (getpid() == loader && is("exits-when-drawn"))
        _exit(0);
    if (getpid() == loader)
        hang_if("hangs-when-drawn");
    if (is("chatty"))
        puts("hello from the plugin");
    if (is("crashes-when-timed") && !setup->measured)
        abort();
    return is("unavailable") ? RIG_UNAVAILABLE : RIG_OK;
}

static void destroy(rig_allocator *allocator) {
    (void)allocator;
    hang_if("hangs-in-destroy");
}

static uint64_t taken_for(const rig_block *block) {
    return is("reserves-half") ? block->bytes / 2 : block->bytes;
}

static rig_status allocate(rig_allocator *allocator, uint64_t bytes, const rig_origin *origin,
                           rig_block *block) {
    (void)origin;
    if (is("crashes"))
        raise(SIGTRAP);
    if (is("exits"))
        _exit(0);
    if (is("hangs")) {
        fprintf(stderr, "%d\n", getpid());
        pause();
    }
    hang_if("hangs-in-allocate");
    if (is("slow"))
        usleep(200000);
    rig_target *target = (rig_target *)allocator;
    block->bytes = is("grants-half") ? bytes / 2 : bytes;
    return target->acquire(target, taken_for(block), &block->address);
}

static void free_block(rig_allocator *allocator, const rig_block *block, const rig_origin *origin) {
    (void)origin;
    rig_target *target = (rig_target *)allocator;
    target->release(target, block->address, taken_for(block));
}

static void never_called(rig_allocator *allocator, rig_allocator_figures *figures) {
    (void)allocator, (void)figures;
    abort();
}

static rig_status hang_in_check(const rig_value *values, rig_message *why) {
    (void)values, (void)why;
    hang_if("hangs-in-check");
    return RIG_OK;
}

static uint64_t claim_one_byte(rig_allocator *allocator) {
    (void)allocator;
    return 1;
}

static void measure(rig_allocator *allocator, rig_allocator_figures *figures) {
    (void)allocator;
    if (!measured)
        abort();
    figures->free_bytes = 0;
}

static void crash_in_walk(rig_allocator *allocator, rig_span_visitor *visit, void *context) {
    (void)allocator, (void)visit, (void)context;
    abort();
}

static rig_allocator_table table = {
    RIG_ALLOCATOR_HEADER, .name = "awkward",    .create = create,
    .destroy = destroy,   .allocate = allocate, .free = free_block,
};

__attribute__((constructor)) static void spoil_table(void) {
    loader = getpid();
    hang_if("hangs-in-load");
    if (is("chatty"))
        puts("hello as it loads");
    table.check = is("hangs-in-check") ? hang_in_check : NULL;
    table.measure = is("minds-measured") ? measure : NULL;
    table.reserved_bytes = is("understates") ? claim_one_byte : NULL;
    table.version += is("newer-version");
    table.size = is("no-size") ? 0 : table.size;
    table.free = is("no-free") ? NULL : table.free;
    table.kind = is("bad-kind") ? 99 : table.kind;
    table.kind = is("understates") ? RIG_KIND_NATIVE : table.kind;
    table.flags = is("needs-memory") ? RIG_NEEDS_HOST_MEMORY : 0;
    if (is("crashes-when-loaded"))
        abort();
    if (is("crashes-when-walked")) {
        table.measure = measure;
        table.walk = crash_in_walk;
    }
    if (is("older")) {
        table.size = offsetof(rig_allocator_table, check);
        table.measure = never_called;
    }
}

__attribute__((destructor)) static void unload(void) {
    if (is("chatty"))
        puts("goodbye");
    hang_if("hangs-in-unload");
}

RIG_EXPORT_ALLOCATOR(table)
