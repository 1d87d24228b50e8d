#include "bench/histogram.h"

#include <glib.h>

enum { STEPS = 1 << RIG_HISTOGRAM_BITS };

static size_t bucket_of(uint64_t value) {
    unsigned shift = (unsigned)(63 - RIG_HISTOGRAM_BITS - __builtin_clzll(value | STEPS));
    return (size_t)shift * STEPS + (value >> shift);
}

static uint64_t highest_in(size_t bucket) {
    size_t shift = MAX(bucket / STEPS, 1) - 1;
    return ((uint64_t)(bucket - shift * STEPS + 1) << shift) - 1;
}

void rig_histogram_add(rig_histogram *histogram, uint64_t value) {
    histogram->buckets[bucket_of(value)]++;
    histogram->count++;
    histogram->max = MAX(histogram->max, value);
}

uint64_t rig_histogram_quantile(const rig_histogram *histogram, unsigned thousandths) {
    uint64_t rank = (histogram->count * thousandths + 999) / 1000;
    size_t bucket = 0;
    for (uint64_t seen = histogram->buckets[0]; seen < rank; seen += histogram->buckets[bucket])
        bucket++;
    return MIN(highest_in(bucket), histogram->max);
}
