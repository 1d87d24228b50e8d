/* Free chunks in order of (size, rank), which is the order that best fit searches.
 *
 * Sizes fall into 32 bins for each power of two, and a two-level bitmap finds the next bin in use.
 * Most bins hold a chunk or two, so the usual search is a few loads. Each bin is a treap, so the
 * worst case, with every chunk the same size, is an expected O(log n). */
#ifndef ALLOCRIG_PARTS_BEST_FIT_H
#define ALLOCRIG_PARTS_BEST_FIT_H

#include "chunk.h"

#include <stdbool.h>
#include <stddef.h>

enum {
    RIG_BIN_STEP_BITS = 5,
    RIG_BIN_COUNT = 64 << RIG_BIN_STEP_BITS,
    RIG_BIN_WORDS = RIG_BIN_COUNT / 64,
};

/* All zeroes is an empty index. */
typedef struct {
    uint64_t words_in_use;
    uint64_t bins_in_use[RIG_BIN_WORDS];
    rig_chunk *roots[RIG_BIN_COUNT];
} rig_best_fit;

/* Returns the base-2 logarithm of the width of the bin that a size falls in. */
RIG_HOT unsigned rig_bin_shift(uint64_t bytes) {
    return 63 - RIG_BIN_STEP_BITS - (unsigned)__builtin_clzll(bytes | 1U << RIG_BIN_STEP_BITS);
}

RIG_HOT unsigned rig_bin_of(uint64_t bytes) {
    unsigned shift = rig_bin_shift(bytes);
    return (shift << RIG_BIN_STEP_BITS) + (unsigned)(bytes >> shift);
}

RIG_HOT bool rig_chunk_precedes(const rig_chunk *chunk, uint64_t bytes, uint64_t rank) {
    return chunk->bytes < bytes || (chunk->bytes == bytes && rig_chunk_rank(chunk) < rank);
}

/* Returns the root of the first bin in use after `bin`, or NULL. */
RIG_HOT rig_chunk *rig_best_fit_above(const rig_best_fit *index, unsigned bin) {
    unsigned word = bin / 64;
    uint64_t bins = index->bins_in_use[word] & (~UINT64_C(1) << bin % 64);
    if (!bins) {
        uint64_t words = index->words_in_use & (~UINT64_C(1) << word);
        if (!words)
            return NULL;
        word = (unsigned)__builtin_ctzll(words);
        bins = index->bins_in_use[word];
    }
    return index->roots[word * 64 + (unsigned)__builtin_ctzll(bins)];
}

/* Returns the first chunk at or after (bytes, rank), or NULL. */
RIG_HOT rig_chunk *rig_best_fit_from(const rig_best_fit *index, uint64_t bytes, uint64_t rank) {
    unsigned bin = rig_bin_of(bytes);
    rig_chunk *best = NULL;
    for (rig_chunk *node = index->roots[bin]; node;) {
        if (rig_chunk_precedes(node, bytes, rank)) {
            node = node->right;
        } else {
            best = node;
            node = node->left;
        }
    }
    if (!best) {
        best = rig_best_fit_above(index, bin);
        while (best && best->left)
            best = best->left;
    }
    return best;
}

/* Returns the smallest chunk of at least `bytes`, the lowest on a tie, or NULL. */
RIG_HOT rig_chunk *rig_best_fit_find(const rig_best_fit *index, uint64_t bytes) {
    return rig_best_fit_from(index, bytes, 0);
}

static inline rig_chunk *rig_best_fit_after(const rig_best_fit *index, const rig_chunk *chunk) {
    return rig_best_fit_from(index, chunk->bytes, rig_chunk_rank(chunk) + 1);
}

/* As rig_best_fit_from, among the chunks of at least that tier. It visits no others but the root of
 * each bin. */
static inline rig_chunk *rig_best_fit_from_tier(const rig_best_fit *index, uint64_t bytes,
                                                uint64_t rank, rig_tier tier) {
    rig_chunk *best = NULL;
    for (unsigned bin = rig_bin_of(bytes);;) {
        for (rig_chunk *node = index->roots[bin]; node && rig_chunk_tier(node) >= tier;) {
            bool precedes = rig_chunk_precedes(node, bytes, rank);
            best = precedes ? best : node;
            node = precedes ? node->right : node->left;
        }
        const rig_chunk *root = best ? NULL : rig_best_fit_above(index, bin);
        if (!root)
            return best;
        bin = root->bin;
    }
}

/* Returns the last chunk in order, or NULL. */
static inline rig_chunk *rig_best_fit_largest(const rig_best_fit *index) {
    if (!index->words_in_use)
        return NULL;
    unsigned word = 63 - (unsigned)__builtin_clzll(index->words_in_use);
    unsigned bit = 63 - (unsigned)__builtin_clzll(index->bins_in_use[word]);
    rig_chunk *chunk = index->roots[word * 64 + bit];
    while (chunk->right)
        chunk = chunk->right;
    return chunk;
}

RIG_HOT void rig_best_fit_open_bin(rig_best_fit *index, unsigned bin) {
    index->bins_in_use[bin / 64] |= UINT64_C(1) << bin % 64;
    index->words_in_use |= UINT64_C(1) << bin / 64;
}

RIG_HOT void rig_best_fit_insert_as(rig_best_fit *index, rig_chunk *chunk, rig_tier tier) {
    uint64_t bytes = chunk->bytes;
    uint64_t rank = rig_chunk_rank(chunk);
    unsigned bin = rig_bin_of(bytes);
    chunk->bin = (uint16_t)bin;
    rig_chunk **link = &index->roots[bin];
    rig_chunk *node = *link;
    if (!node)
        rig_best_fit_open_bin(index, bin);
    rig_chunk_set_tier(chunk, tier);
    while (node && node->priority > chunk->priority) {
        link = rig_chunk_precedes(node, bytes, rank) ? &node->right : &node->left;
        node = *link;
    }
    *link = chunk;
    chunk->link = link;

    /* The subtree that stood here is split between the chunk's two sides. */
    rig_chunk **lower = &chunk->left;
    rig_chunk **higher = &chunk->right;
    while (node) {
        if (rig_chunk_precedes(node, bytes, rank)) {
            *lower = node;
            node->link = lower;
            lower = &node->right;
            node = node->right;
        } else {
            *higher = node;
            node->link = higher;
            higher = &node->left;
            node = node->left;
        }
    }
    *lower = *higher = NULL;
}

RIG_HOT void rig_best_fit_insert(rig_best_fit *index, rig_chunk *chunk) {
    rig_best_fit_insert_as(index, chunk, RIG_TIER_UNSEEN);
}

RIG_HOT void rig_best_fit_remove(rig_best_fit *index, rig_chunk *chunk) {
    rig_chunk **link = chunk->link;
    rig_chunk *lower = chunk->left;
    rig_chunk *higher = chunk->right;
    while (lower && higher) {
        if (lower->priority > higher->priority) {
            *link = lower;
            lower->link = link;
            link = &lower->right;
            lower = lower->right;
        } else {
            *link = higher;
            higher->link = link;
            link = &higher->left;
            higher = higher->left;
        }
    }
    rig_chunk *rest = lower ? lower : higher;
    *link = rest;
    if (rest) {
        rest->link = link;
        return;
    }
    unsigned bin = chunk->bin;
    if (index->roots[bin])
        return;
    uint64_t bins = index->bins_in_use[bin / 64] ^ UINT64_C(1) << bin % 64;
    index->bins_in_use[bin / 64] = bins;
    index->words_in_use ^= (uint64_t)!bins << bin / 64;
}

#endif
