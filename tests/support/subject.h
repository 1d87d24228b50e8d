/* An allocator on a target, driven call by call, with every block checked as it comes and goes. */
#ifndef ALLOCRIG_TESTS_SUBJECT_H
#define ALLOCRIG_TESTS_SUBJECT_H

#include "parts/first_fit.h"
#include "replay/replay.h"

enum { TEST_SLOTS = 48, TEST_STREAMS = 3, TEST_POOLS = 2 };

typedef struct {
    rig_block block;
    rig_origin origin;
    bool live;
} test_slot;

typedef struct {
    const rig_allocator_table *table;
    rig_device *device;
    rig_allocator *allocator;
    GRand *random;
    rig_first_fit vacant; /* The addresses that no live block has. */
    test_slot slots[TEST_SLOTS];
} test_subject;

/* Takes the allocator, the target, the bounds and the watcher from the job. */
void test_subject_open(test_subject *subject, const rig_job *job);
/* Destroys the allocator, live blocks and all, and checks that it leaves nothing reserved. */
void test_subject_close(test_subject *subject);

uint64_t test_subject_reserved_bytes(const test_subject *subject);

/* Returns false if the allocator is out of memory. */
bool test_subject_allocate(test_subject *subject, size_t slot, uint64_t bytes, rig_origin origin);
void test_subject_free(test_subject *subject, size_t slot);
/* Frees every block and retires every private pool. */
void test_subject_empty(test_subject *subject);

/* Makes seeded requests and frees of every kind. Returns the number of requests that failed. */
unsigned test_subject_churn(test_subject *subject, unsigned rounds);

/* Checks that the walk, the figures, the live blocks and the target agree. */
rig_allocator_figures test_subject_audit(const test_subject *subject);

#endif
