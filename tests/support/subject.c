#include "support/subject.h"

enum { SEED = 1 };

void test_subject_open(test_subject *subject, const rig_job *job) {
    const rig_allocator_table *table = &job->allocator->table;
    g_autoptr(GError) error = NULL;
    rig_device_setup device_setup = {
        .spec = job->target,
        .card_bytes = job->bounds.card_bytes,
        .capacity_bytes = job->bounds.capacity_bytes,
        .limit_bytes = table->flags & RIG_APPLIES_LIMIT ? RIG_UNLIMITED : job->bounds.limit_bytes,
        .trace = job->trace,
    };
    *subject = (test_subject){table, rig_device_open(&device_setup, &error),
                              .random = g_rand_new_with_seed(SEED)};
    g_assert_no_error(error);
    rig_device_watch(subject->device, &job->watcher);
    g_assert_true(rig_first_fit_give(&subject->vacant, 1, UINT64_MAX - 1));
    rig_allocator_setup setup = {rig_device_target(subject->device),
                                 job->allocator->settings.values, job->bounds.limit_bytes,
                                 .measured = true};
    g_assert_cmpint(table->create(&setup, &subject->allocator, &(rig_message){0}), ==, RIG_OK);
}

void test_subject_close(test_subject *subject) {
    rig_target *target = rig_device_target(subject->device);
    target->synchronize(target);
    subject->table->destroy(subject->allocator);
    g_assert_cmpuint(test_subject_reserved_bytes(subject), ==, 0);
    g_autoptr(GError) error = NULL;
    rig_device_check(subject->device, &error);
    g_assert_no_error(error);
    rig_device_close(subject->device);
    rig_first_fit_clear(&subject->vacant);
    g_rand_free(subject->random);
}

uint64_t test_subject_reserved_bytes(const test_subject *subject) {
    return rig_device_read(subject->device)->reserved_bytes;
}

/* Writes the slot's number to both ends of its block, or checks that it is still there. */
static void sign(const test_subject *subject, size_t slot, bool write) {
    const rig_block *block = &subject->slots[slot].block;
    if (!block->bytes || !rig_device_target(subject->device)->host_memory)
        return;
    uint8_t *ends[] = {(uint8_t *)block->address, (uint8_t *)(block->address + block->bytes - 1)};
    for (size_t i = 0; i < G_N_ELEMENTS(ends); i++) {
        if (write)
            *ends[i] = (uint8_t)(slot + 1);
        g_assert_cmpuint(*ends[i], ==, slot + 1);
    }
}

bool test_subject_allocate(test_subject *subject, size_t slot, uint64_t bytes, rig_origin origin) {
    const rig_allocator_table *table = subject->table;
    rig_block block;
    rig_status status = table->allocate(subject->allocator, bytes, &origin, &block);
    if (status == RIG_OUT_OF_MEMORY)
        return false;
    g_assert_cmpint(status, ==, RIG_OK);
    g_assert_cmpuint(block.bytes, >=, bytes);
    g_assert_cmpuint(block.address % table->alignment_bytes, ==, 0);
    if (table->flags & RIG_HONOURS_ALIGNMENT && origin.alignment_bytes)
        g_assert_cmpuint(block.address % origin.alignment_bytes, ==, 0);
    g_assert_true(!block.bytes ||
                  rig_first_fit_take_at(&subject->vacant, block.address, block.bytes));
    subject->slots[slot] = (test_slot){block, origin, true};
    sign(subject, slot, true);
    return true;
}

void test_subject_free(test_subject *subject, size_t slot) {
    test_slot *held = &subject->slots[slot];
    sign(subject, slot, false);
    g_assert_true(!held->block.bytes ||
                  rig_first_fit_give(&subject->vacant, held->block.address, held->block.bytes));
    subject->table->free(subject->allocator, &held->block, &held->origin);
    held->live = false;
}

void test_subject_empty(test_subject *subject) {
    for (size_t slot = 0; slot < TEST_SLOTS; slot++) {
        if (subject->slots[slot].live)
            test_subject_free(subject, slot);
    }
    for (uint32_t pool = 1; pool < TEST_POOLS && subject->table->retire_pool; pool++)
        subject->table->retire_pool(subject->allocator, pool);
}

static uint32_t below(test_subject *subject, uint32_t end) {
    return (uint32_t)g_rand_int_range(subject->random, 0, (int)end);
}

static bool request_at_random(test_subject *subject, size_t slot) {
    uint64_t bytes = below(subject, 2U << below(subject, 25));
    rig_origin origin = {0};
    origin.stream = below(subject, 2) ? below(subject, TEST_STREAMS) : 0;
    origin.pool = below(subject, 8) ? 0 : below(subject, TEST_POOLS);
    origin.alignment_bytes = below(subject, 8) ? 0 : 1U << below(subject, 17);
    return test_subject_allocate(subject, slot, bytes, origin);
}

unsigned test_subject_churn(test_subject *subject, unsigned rounds) {
    const rig_allocator_table *table = subject->table;
    unsigned failures = 0;
    while (rounds--) {
        size_t slot = below(subject, TEST_SLOTS);
        const test_slot *held = &subject->slots[slot];
        if (held->live && !below(subject, 8) && table->use_on_stream) {
            rig_status status =
                table->use_on_stream(subject->allocator, &held->block, TEST_STREAMS);
            g_assert_cmpint(status, ==, RIG_OK);
        }
        if (held->live)
            test_subject_free(subject, slot);
        else
            failures += !request_at_random(subject, slot);
        if (!below(subject, 300) && table->flush)
            table->flush(subject->allocator);
    }
    return failures;
}

typedef struct {
    uint64_t next_address, end_address; /* In the latest segment. */
    uint64_t segment_bytes, used_bytes;
    rig_allocator_figures figures;
} tally;

static void count_span(void *context, const rig_span *span) {
    tally *seen = context;
    if (span->kind == RIG_SPAN_SEGMENT) {
        g_assert_cmpuint(seen->next_address, ==, seen->end_address);
        seen->next_address = span->address;
        seen->end_address = span->address + span->bytes;
        seen->segment_bytes += span->bytes;
        return;
    }
    g_assert_cmpuint(span->address, ==, seen->next_address);
    seen->next_address += span->bytes;
    seen->used_bytes += span->kind == RIG_SPAN_USED ? span->bytes : 0;
    if (span->kind == RIG_SPAN_FREE) {
        seen->figures.free_bytes += span->bytes;
        seen->figures.stranded_bytes += span->stranded_bytes;
        seen->figures.largest_free_bytes = MAX(seen->figures.largest_free_bytes, span->bytes);
    }
}

rig_allocator_figures test_subject_audit(const test_subject *subject) {
    tally seen = {0};
    subject->table->walk(subject->allocator, count_span, &seen);
    g_assert_cmpuint(seen.next_address, ==, seen.end_address);
    g_assert_cmpuint(seen.segment_bytes, ==, test_subject_reserved_bytes(subject));

    /* A used span may begin with the padding that aligns its block. */
    uint64_t granted_bytes = 0;
    uint64_t padding_bytes = 0;
    for (const test_slot *held = subject->slots; held < subject->slots + TEST_SLOTS; held++) {
        granted_bytes += held->live ? held->block.bytes : 0;
        padding_bytes += held->live ? held->origin.alignment_bytes : 0;
    }
    g_assert_cmpuint(seen.used_bytes - granted_bytes, <=, padding_bytes);

    rig_allocator_figures figures = {0};
    subject->table->measure(subject->allocator, &figures);
    g_assert_cmpuint(figures.free_bytes, ==, seen.figures.free_bytes);
    g_assert_cmpuint(figures.largest_free_bytes, ==, seen.figures.largest_free_bytes);
    g_assert_cmpuint(figures.stranded_bytes, ==, seen.figures.stranded_bytes);
    return figures;
}
