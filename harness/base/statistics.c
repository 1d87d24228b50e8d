#include "base/statistics.h"

#include "base/array.h"

#include <math.h>

enum { MAX_EXACT_SAMPLES = 8 };
static const double interval_tail = 0.025;

static int ascending(const void *a, const void *b) {
    return rig_compare(*(const double *)a, *(const double *)b);
}

static double *sorted_copy(const double *samples, size_t count) {
    double *sorted = g_memdup2(samples, count * sizeof *samples);
    qsort(sorted, count, sizeof *sorted, ascending);
    return sorted;
}

/* Returns the highest rank, from 1, whose sample lies above the true median with a chance of at
 * most `interval_tail`; 0 if there is none. */
static size_t lower_rank(size_t count) {
    double log_chance = -(double)count * G_LN2;
    double tail = exp(log_chance);
    size_t rank = 0;
    while (tail <= interval_tail) {
        rank++;
        log_chance += log((double)(count - rank + 1) / (double)rank);
        tail += exp(log_chance);
    }
    return rank;
}

rig_estimate rig_estimate_median(const double *samples, size_t count) {
    if (count == 0)
        return (rig_estimate){NAN, NAN, NAN};
    g_autofree double *sorted = sorted_copy(samples, count);
    size_t rank = lower_rank(count);
    return (rig_estimate){(sorted[(count - 1) / 2] + sorted[count / 2]) / 2,
                          rank ? sorted[rank - 1] : NAN, rank ? sorted[count - rank] : NAN};
}

/* Returns the chance that U is at most `u`. The orderings with each U are counted by the
 * coefficients of the product of (1 - x^(many + i)) / (1 - x^i), for i from 1 to `few`. */
static double exact_tail(size_t u, size_t few, size_t many) {
    g_autofree double *orderings = g_new0(double, u + 1);
    orderings[0] = 1;
    double all_orderings = 1;
    for (size_t i = 1; i <= few; i++) {
        for (size_t k = u; k >= many + i; k--)
            orderings[k] -= orderings[k - many - i];
        for (size_t k = i; k <= u; k++)
            orderings[k] += orderings[k - i];
        all_orderings *= (double)(many + i) / (double)i;
    }
    double tail = 0;
    for (size_t k = 0; k <= u; k++)
        tail += orderings[k];
    return tail / all_orderings;
}

static double normal_tail(double u, double pairs, double count, double tie_term) {
    double variance = pairs / 12 * (count + 1 - tie_term / (count * (count - 1)));
    return variance > 0 ? erfc((pairs / 2 - u - 0.5) / sqrt(2 * variance)) / 2 : 1;
}

/* Moves `at` past the samples that equal `value`, and returns how many there were. */
static double skip_equal(const double *sorted, size_t count, size_t *at, double value) {
    size_t first = *at;
    while (*at < count && sorted[*at] == value)
        ++*at;
    return (double)(*at - first);
}

double rig_mann_whitney(const double *a, size_t a_count, const double *b, size_t b_count) {
    g_autofree double *x = sorted_copy(a, a_count);
    g_autofree double *y = sorted_copy(b, b_count);
    double u = 0;
    double tie_term = 0;
    for (size_t i = 0, j = 0; i < a_count || j < b_count;) {
        double value = j == b_count || (i < a_count && x[i] < y[j]) ? x[i] : y[j];
        double in_x = skip_equal(x, a_count, &i, value);
        double in_y = skip_equal(y, b_count, &j, value);
        u += in_x * ((double)j - in_y / 2);
        tie_term += pow(in_x + in_y, 3) - (in_x + in_y);
    }
    double pairs = (double)a_count * (double)b_count;
    u = MIN(u, pairs - u);
    size_t few = MIN(a_count, b_count);
    double tail = tie_term == 0 && few <= MAX_EXACT_SAMPLES
                      ? exact_tail((size_t)u, few, MAX(a_count, b_count))
                      : normal_tail(u, pairs, (double)(a_count + b_count), tie_term);
    return MIN(2 * tail, 1);
}

static int by_pointee(const void *a, const void *b) {
    return ascending(*(double *const *)a, *(double *const *)b);
}

void rig_holm_adjust(double *p_values, size_t count) {
    g_autofree double **order = g_new(double *, count + 1);
    for (size_t i = 0; i < count; i++)
        order[i] = &p_values[i];
    qsort(order, count, sizeof *order, by_pointee);
    double highest = 0;
    for (size_t i = 0; i < count; i++) {
        highest = fmax(highest, *order[i] * (double)(count - i));
        *order[i] = fmin(highest, 1);
    }
}
