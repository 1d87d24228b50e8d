/* Percentiles of any number of durations, in constant memory. */
#ifndef ALLOCRIG_BENCH_HISTOGRAM_H
#define ALLOCRIG_BENCH_HISTOGRAM_H

#include <stdint.h>

/* Each power of two is cut into 2^RIG_HISTOGRAM_BITS buckets. */
enum { RIG_HISTOGRAM_BITS = 7 };

/* All zeroes is an empty histogram. */
typedef struct {
    uint64_t count, max;
    uint64_t buckets[(65 - RIG_HISTOGRAM_BITS) << RIG_HISTOGRAM_BITS];
} rig_histogram;

void rig_histogram_add(rig_histogram *histogram, uint64_t value);

/* Returns the least value that has this many thousandths of all values at or below it. It is exact
 * below 256, and otherwise less than 1/128 too high. An empty histogram gives 0. */
uint64_t rig_histogram_quantile(const rig_histogram *histogram, unsigned thousandths);

#endif
