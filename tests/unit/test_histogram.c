#include "base/array.h"
#include "bench/histogram.h"

enum { VALUES = 5000 };

static int ascending(const void *a, const void *b) {
    return rig_compare(*(const uint64_t *)a, *(const uint64_t *)b);
}

static void test_quantiles_keep_their_error_bound(void) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autofree rig_histogram *histogram = g_new0(rig_histogram, 1);
    g_autofree uint64_t *values = g_new(uint64_t, VALUES);
    for (size_t i = 0; i < VALUES; i++) {
        uint64_t bits = (uint64_t)g_rand_int(random) << 32 | g_rand_int(random);
        values[i] = i ? bits >> g_rand_int_range(random, 0, 64) : UINT64_MAX;
        rig_histogram_add(histogram, values[i]);
    }
    qsort(values, VALUES, sizeof *values, ascending);
    for (unsigned thousandths = 1; thousandths <= 1000; thousandths++) {
        uint64_t exact = values[thousandths * VALUES / 1000 - 1];
        uint64_t found = rig_histogram_quantile(histogram, thousandths);
        g_assert_cmpuint(found, >=, exact);
        g_assert_cmpuint(found - exact, <=, exact < 256 ? 0 : exact / 128);
    }
}

static void test_few_values(void) {
    g_autofree rig_histogram *histogram = g_new0(rig_histogram, 1);
    g_assert_cmpuint(rig_histogram_quantile(histogram, 500), ==, 0);
    rig_histogram_add(histogram, 7);
    rig_histogram_add(histogram, 100001);
    g_assert_cmpuint(rig_histogram_quantile(histogram, 500), ==, 7);
    g_assert_cmpuint(rig_histogram_quantile(histogram, 999), ==, 100001);
}

int main(int argc, char **argv) {
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/histogram/error-bound", test_quantiles_keep_their_error_bound);
    g_test_add_func("/histogram/few-values", test_few_values);
    return g_test_run();
}
