/* Statistics that assume nothing about the shape of the noise. */
#ifndef ALLOCRIG_BASE_STATISTICS_H
#define ALLOCRIG_BASE_STATISTICS_H

#include <glib.h>

typedef struct {
    double median;    /* NaN for no samples. */
    double low, high; /* A confidence interval of at least 95%. NaN for fewer than six samples. */
} rig_estimate;

/* The interval runs between two of the samples, chosen by the binomial distribution. */
rig_estimate rig_estimate_median(const double *samples, size_t count);

/* The same for an array of doubles. */
static inline rig_estimate rig_estimate_of(const GArray *samples) {
    return rig_estimate_median((const void *)samples->data, samples->len);
}

/* The two-sided p-value of the Mann-Whitney U test. As in SciPy, it is exact if there are no ties
 * and one side has at most eight samples, and is otherwise the normal approximation, corrected for
 * ties and continuity. Neither side may be empty. */
double rig_mann_whitney(const double *a, size_t a_count, const double *b, size_t b_count);

/* Holm's correction, in place: the chance that any true null hypothesis of the family ends up
 * below a level is at most that level. */
void rig_holm_adjust(double *p_values, size_t count);

#endif
