/* The indexes that the policies share, each against a model that looks at every item. */
#include "parts/address_tree.h"
#include "parts/first_fit.h"
#include "parts/good_fit.h"

#include <glib.h>

enum { SEED = 1, CHUNKS = 200, ROUNDS = 20000, SPACE = 512 };

/* Chunks that each round puts into an index or takes out of it. Those in it are marked free. */
typedef struct {
    GRand *random;
    rig_heap heap;
    rig_pool pool;
    rig_chunk chunks[CHUNKS];
} bench;

static void set_up(bench *state, const void *unused) {
    (void)unused;
    state->random = g_rand_new_with_seed(SEED);
    for (unsigned i = 0; i < CHUNKS; i++) {
        state->chunks[i] = (rig_chunk){
            .address = rig_scatter(~i), .priority = rig_scatter(i + 1), .pool = &state->pool};
    }
}

static void tear_down(bench *state, const void *unused) {
    (void)unused;
    g_rand_free(state->random);
}

static unsigned below(bench *state, unsigned end) {
    return (unsigned)g_rand_int_range(state->random, 0, (int)end);
}

/* Half are among a few neighbours, so that bins fill and ties are common. The rest are anything. */
static uint64_t random_bytes(bench *state) {
    if (below(state, 2))
        return 4096 + 32 * below(state, 8);
    return 1 + ((uint64_t)g_rand_int(state->random) << 30 >> below(state, 62));
}

/* Returns a chunk whose state has just been flipped. A free one has a new size. */
static rig_chunk *flip(bench *state) {
    rig_chunk *chunk = &state->chunks[below(state, CHUNKS)];
    chunk->state = chunk->state == RIG_CHUNK_FREE ? RIG_CHUNK_USED : RIG_CHUNK_FREE;
    if (chunk->state == RIG_CHUNK_FREE)
        chunk->bytes = random_bytes(state);
    return chunk;
}

#define EACH_FREE(chunk, state)                                                                    \
    for (rig_chunk * (chunk) = (state)->chunks; (chunk) < (state)->chunks + CHUNKS; (chunk)++)     \
        if (rig_chunk_is(chunk, RIG_CHUNK_FREE))

static rig_chunk *naive_best_fit(bench *state, uint64_t bytes, uint64_t address) {
    rig_chunk *best = NULL;
    EACH_FREE(chunk, state) {
        if (!rig_chunk_precedes(chunk, bytes, address) &&
            (!best || rig_chunk_precedes(chunk, best->bytes, best->address)))
            best = chunk;
    }
    return best;
}

static uint64_t naive_largest(bench *state) {
    uint64_t bytes = 0;
    EACH_FREE(chunk, state) {
        bytes = MAX(bytes, chunk->bytes);
    }
    return bytes;
}

static void test_best_fit(bench *state, const void *unused) {
    (void)unused;
    rig_best_fit *index = &state->pool.index;
    for (unsigned round = 0; round < ROUNDS; round++) {
        rig_chunk *chunk = flip(state);
        if (chunk->state == RIG_CHUNK_FREE)
            rig_best_fit_insert(index, chunk);
        else
            rig_best_fit_remove(index, chunk);
        uint64_t bytes = random_bytes(state);
        g_assert_true(rig_best_fit_find(index, bytes) == naive_best_fit(state, bytes, 0));
        g_assert_true(rig_best_fit_after(index, chunk) ==
                      naive_best_fit(state, chunk->bytes, chunk->address + 1));
        const rig_chunk *largest = rig_best_fit_largest(index);
        g_assert_cmpuint(largest ? largest->bytes : 0, ==, naive_largest(state));
    }
}

static void test_good_fit(bench *state, const void *unused) {
    (void)unused;
    for (unsigned round = 0; round < ROUNDS; round++) {
        rig_chunk *chunk = flip(state);
        if (chunk->state == RIG_CHUNK_FREE) {
            rig_good_fit_put(&state->heap, chunk);
            g_assert_true(rig_good_fit_find(&state->pool, chunk->bytes) == chunk);
        } else {
            rig_heap_take(&state->heap, chunk);
        }
        uint64_t bytes = random_bytes(state);
        uint64_t sure_bytes = rig_good_fit_sure_bytes(bytes);
        g_assert_cmpuint(sure_bytes - bytes, <=, bytes / 32);
        const rig_chunk *sure = naive_best_fit(state, sure_bytes, 0);
        const rig_chunk *found = rig_good_fit_find(&state->pool, bytes);
        g_assert_true(!found || (found->state == RIG_CHUNK_FREE && found->bytes >= bytes));
        g_assert_true(!sure || (found && found->bin <= sure->bin));
    }
}

static void test_address_tree(bench *state, const void *unused) {
    (void)unused;
    rig_chunk *root = NULL;
    for (unsigned round = 0; round < ROUNDS; round++) {
        rig_chunk *chunk = flip(state);
        if (chunk->state == RIG_CHUNK_FREE)
            rig_address_tree_insert(&root, chunk);
        else
            rig_address_tree_remove(&root, chunk);
        uint64_t bytes = random_bytes(state);
        const rig_chunk *lowest = NULL;
        EACH_FREE(other, state) {
            if (other->bytes >= bytes && (!lowest || other->address < lowest->address))
                lowest = other;
        }
        g_assert_true(rig_address_tree_find(root, bytes) == lowest);
        g_assert_cmpuint(rig_address_tree_largest(root), ==, naive_largest(state));
    }
}

static void test_census(bench *state, const void *unused) {
    (void)unused;
    rig_census census = {0};
    g_assert_true(rig_census_reserve(&census, CHUNKS));
    for (unsigned round = 0; round < ROUNDS; round++) {
        rig_chunk *chunk = flip(state);
        if (chunk->state == RIG_CHUNK_FREE)
            rig_census_add(&census, chunk, chunk->bytes / 3);
        else
            rig_census_remove(&census, chunk);
        rig_allocator_figures want = {.largest_free_bytes = naive_largest(state)};
        EACH_FREE(other, state) {
            want.free_bytes += other->bytes;
            want.stranded_bytes += other->bytes / 3;
        }
        rig_allocator_figures figures = {0};
        rig_census_read(&census, &figures);
        g_assert_cmpuint(figures.free_bytes, ==, want.free_bytes);
        g_assert_cmpuint(figures.largest_free_bytes, ==, want.largest_free_bytes);
        g_assert_cmpuint(figures.stranded_bytes, ==, want.stranded_bytes);
    }
    rig_census_clear(&census);
}

/* The model of rig_first_fit is a string, with a space for each byte of a gap. */
static size_t naive_longest_gap(const char *model) {
    size_t longest = 0;
    for (size_t length; *(model += strcspn(model, " ")); model += length) {
        length = strspn(model, " ");
        longest = MAX(longest, length);
    }
    return longest;
}

static void test_first_fit(bench *state, const void *unused) {
    (void)unused;
    rig_first_fit gaps = {0};
    g_autofree char *model = g_strnfill(SPACE, '#');
    for (unsigned round = 0; round < ROUNDS; round++) {
        uint64_t offset = below(state, SPACE);
        size_t bytes = 1 + below(state, 12);
        g_assert_cmpint(rig_first_fit_holds(&gaps, offset), ==, model[offset] == ' ');
        if (model[offset] == '#' && below(state, 4)) {
            bytes = MIN(bytes, strspn(model + offset, "#"));
            g_assert_true(rig_first_fit_give(&gaps, offset, bytes));
            memset(model + offset, ' ', bytes);
        } else if (below(state, 2)) {
            bool fits = strspn(model + offset, " ") >= bytes;
            g_assert_cmpint(rig_first_fit_take_at(&gaps, offset, bytes), ==, fits);
            memset(model + offset, '#', fits ? bytes : 0);
        } else {
            g_autofree char *gap = g_strnfill(bytes, ' ');
            const char *first = strstr(model, gap);
            g_assert_cmpint(rig_first_fit_take(&gaps, bytes, &offset), ==, first != NULL);
            g_assert_true(!first || first == model + offset);
            memset(model + offset, '#', first ? bytes : 0);
        }
        g_assert_cmpuint(rig_first_fit_largest(&gaps), ==, naive_longest_gap(model));
    }
    rig_first_fit_clear(&gaps);
}

int main(int argc, char **argv) {
    g_test_init(&argc, &argv, NULL);
    g_test_add("/parts/best-fit", bench, NULL, set_up, test_best_fit, tear_down);
    g_test_add("/parts/good-fit", bench, NULL, set_up, test_good_fit, tear_down);
    g_test_add("/parts/address-tree", bench, NULL, set_up, test_address_tree, tear_down);
    g_test_add("/parts/census", bench, NULL, set_up, test_census, tear_down);
    g_test_add("/parts/first-fit", bench, NULL, set_up, test_first_fit, tear_down);
    return g_test_run();
}
