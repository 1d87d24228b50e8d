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

static rig_status create(const rig_allocator_setup *setup, rig_allocator **allocator,
                         rig_message *why) {
    *allocator = (rig_allocator *)setup->target;
    snprintf(why->text, sizeof why->text, "the moon is in the wrong phase");
    if (is("chatty"))
        puts("hello from the plugin");
    if (is("crashes-when-timed") && !setup->measured)
        abort();
    return is("unavailable") ? RIG_UNAVAILABLE : RIG_OK;
}

static void destroy(rig_allocator *allocator) {
    (void)allocator;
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
    rig_target *target = (rig_target *)allocator;
    block->bytes = bytes;
    return target->acquire(target, bytes, &block->address);
}

static void free_block(rig_allocator *allocator, const rig_block *block, const rig_origin *origin) {
    (void)origin;
    rig_target *target = (rig_target *)allocator;
    target->release(target, block->address, block->bytes);
}

static void never_called(rig_allocator *allocator, rig_allocator_figures *figures) {
    (void)allocator, (void)figures;
    abort();
}

static void measure(rig_allocator *allocator, rig_allocator_figures *figures) {
    (void)allocator;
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
    table.version += is("newer-version");
    table.size = is("no-size") ? 0 : table.size;
    table.free = is("no-free") ? NULL : table.free;
    table.kind = is("bad-kind") ? 99 : table.kind;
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

RIG_EXPORT_ALLOCATOR(table)
