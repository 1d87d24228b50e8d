/* The searches that skip what has not changed, against ones that look at every chunk. */
#include "parts/good_fit.h"
#include "parts/idle.h"
#include "parts/ranges.h"
#include "target/device.h"

enum { SEED = 1, ROUNDS = 30000, BLOCKS = 60, RANGE_PAGES = 40 };

#define PAGE_BYTES (2 * RIG_MIB)

typedef struct {
    GRand *random;
    rig_target_spec *sim;
    rig_device *device;
    rig_heap heap;
    rig_pool pool;
    rig_chunk *blocks[BLOCKS];
} bench;

static void set_up(bench *state, const void *unused) {
    (void)unused;
    state->random = g_rand_new_with_seed(SEED);
    state->sim = rig_target_spec_parse(NULL, NULL);
    rig_device_setup setup = {state->sim, .capacity_bytes = RIG_UNLIMITED,
                              .limit_bytes = RIG_UNLIMITED};
    state->device = rig_device_open(&setup, NULL);
    rig_heap_init(&state->heap, &(rig_allocator_setup){.target = rig_device_target(state->device)});
}

static void tear_down(bench *state, const void *unused) {
    (void)unused;
    rig_heap_clear(&state->heap);
    rig_device_close(state->device);
    rig_target_spec_free(state->sim);
    g_rand_free(state->random);
}

static uint64_t below(bench *state, int end) {
    return (uint64_t)g_rand_int_range(state->random, 0, end);
}

static uint64_t random_bytes(bench *state) {
    return (1 + below(state, 16)) * PAGE_BYTES / 4;
}

static void assert_nothing_is_idle(bench *state) {
    for (const rig_segment *segment = state->heap.oldest; segment; segment = segment->newer) {
        g_assert_true(rig_heap_segment_at(&state->heap, segment->address + segment->bytes - 1) ==
                      segment);
        for (const rig_chunk *chunk = segment->first; chunk; chunk = chunk->next)
            g_assert_true(chunk->state != RIG_CHUNK_FREE ||
                          rig_chunk_stranded_bytes(chunk) == chunk->bytes);
    }
}

static bool has_room(const rig_chunk *chunk, uint64_t bytes) {
    for (; rig_chunk_is(chunk, RIG_CHUNK_FREE) || rig_chunk_is(chunk, RIG_CHUNK_UNMAPPED);
         chunk = chunk->next) {
        if (chunk->bytes >= bytes)
            return true;
        bytes -= chunk->bytes;
    }
    return false;
}

static const rig_chunk *naive_room(const bench *state, uint64_t bytes) {
    const rig_chunk *lowest = NULL;
    for (const rig_segment *segment = state->heap.oldest; segment; segment = segment->newer) {
        for (const rig_chunk *chunk = segment->first; chunk; chunk = chunk->next) {
            if (has_room(chunk, bytes) && (!lowest || chunk->address < lowest->address))
                lowest = chunk;
        }
    }
    return lowest;
}

/* Returns a free chunk of at least `bytes`, in a pool that has none yet. */
static rig_chunk *map_room(bench *state, uint64_t bytes) {
    rig_heap *heap = &state->heap;
    rig_chunk *chunk = NULL;
    rig_idle_review(&state->pool);
    g_assert_cmpint(rig_holes_find_room(heap, &state->pool.unmapped, bytes, &chunk), ==, RIG_OK);
    g_assert_true(chunk == naive_room(state, bytes));
    if (!chunk)
        rig_range_add(heap, &state->pool, RANGE_PAGES * PAGE_BYTES, PAGE_BYTES, &chunk);
    while (chunk->state != RIG_CHUNK_FREE || chunk->bytes < bytes)
        rig_range_map(heap, chunk->state == RIG_CHUNK_FREE ? chunk->next : chunk, 0, PAGE_BYTES,
                      &chunk);
    return chunk;
}

static void test_ranges(bench *state, const void *unused) {
    (void)unused;
    rig_heap *heap = &state->heap;
    for (unsigned round = 0; round < ROUNDS; round++) {
        rig_chunk **block = &state->blocks[below(state, BLOCKS)];
        if (*block) {
            rig_heap_free(heap, g_steal_pointer(block));
        } else {
            uint64_t bytes = random_bytes(state);
            *block = rig_best_fit_find(&state->pool.index, bytes);
            *block = *block ? *block : map_room(state, bytes);
            rig_heap_take(heap, *block);
            if ((*block)->bytes > bytes && rig_heap_can_split(heap))
                rig_heap_split(heap, *block, bytes);
        }
        if (below(state, 20) == 0) {
            rig_idle_release_pages(heap, &state->pool);
            assert_nothing_is_idle(state);
        }
    }
}

typedef struct {
    void (*put)(rig_heap *heap, rig_chunk *chunk);
    rig_chunk *(*find)(const rig_pool *pool, uint64_t bytes);
    void (*release_idle)(rig_heap *heap, rig_pool *pool);
} fit;

static void put_best(rig_heap *heap, rig_chunk *chunk) {
    rig_heap_put(heap, chunk);
}

static rig_chunk *find_best(const rig_pool *pool, uint64_t bytes) {
    return rig_best_fit_find(&pool->index, bytes);
}

static void put_good(rig_heap *heap, rig_chunk *chunk) {
    rig_good_fit_put(heap, chunk);
}

static rig_chunk *find_good(const rig_pool *pool, uint64_t bytes) {
    return rig_good_fit_find(pool, bytes);
}

static void test_regions(bench *state, const void *data) {
    const fit *index = data;
    rig_heap *heap = &state->heap;
    for (unsigned round = 0; round < ROUNDS; round++) {
        rig_chunk **block = &state->blocks[below(state, BLOCKS)];
        if (*block) {
            index->put(heap, rig_heap_merge(heap, g_steal_pointer(block), rig_claim_any));
        } else {
            uint64_t bytes = random_bytes(state);
            if ((*block = index->find(&state->pool, bytes)))
                rig_heap_take(heap, *block);
            else
                rig_heap_grow(heap, &state->pool, 4 * PAGE_BYTES, 0, block);
            if ((*block)->bytes > bytes && rig_heap_can_split(heap))
                index->put(heap, rig_heap_cut(heap, *block, bytes));
        }
        if (below(state, 20) == 0) {
            index->release_idle(heap, &state->pool);
            assert_nothing_is_idle(state);
        }
    }
}

int main(int argc, char **argv) {
    static const fit best = {put_best, find_best, rig_idle_release_regions};
    static const fit good = {put_good, find_good, rig_good_fit_release_idle};
    g_test_init(&argc, &argv, NULL);
    g_test_add("/idle/ranges", bench, NULL, set_up, test_ranges, tear_down);
    g_test_add("/idle/best-fit-regions", bench, &best, set_up, test_regions, tear_down);
    g_test_add("/idle/good-fit-regions", bench, &good, set_up, test_regions, tear_down);
    return g_test_run();
}
