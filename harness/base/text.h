/* Sizes and names, as people type and read them. */
#ifndef ALLOCRIG_BASE_TEXT_H
#define ALLOCRIG_BASE_TEXT_H

#include "base/error.h"

/* Short text returned by value. `rig_size_text(n).text` lasts to the end of its statement. */
typedef struct {
    char text[32];
} rig_short_text;

/* Reads "512", "24GiB", "31.75 GiB" or "80G". Every unit is a power of 1024, as on a GPU's box. */
bool rig_parse_size(const char *text, uint64_t *bytes, GError **error);
/* The same, but each refuses a number whose unit must have been forgotten, such as "24"; "24B" is
 * taken at its word. A cap of 0 or 1 stands for no memory at all. */
bool rig_parse_limit(const char *text, uint64_t *bytes, GError **error);
bool rig_parse_card_size(const char *text, uint64_t *bytes, GError **error);

/* "512 B", "20.0 MiB", "3.71 GiB", or "-" for RIG_UNKNOWN. */
rig_short_text rig_size_text(uint64_t bytes);
/* "1,234,567" */
rig_short_text rig_count_text(uint64_t count);
/* "12.3%", or "-" for NaN. */
rig_short_text rig_percent_text(double share);
/* "85.2 M/s", or "-" for NaN. */
rig_short_text rig_rate_text(double per_second);
/* "1.20 s", "3.4 ms", "56 us", "7.8 ns", or "-" for NaN. */
rig_short_text rig_duration_text(double seconds);

/* Returns a copy that a terminal shows as it is: valid UTF-8, with control and formatting
 * characters other than newlines spelled out. */
char *rig_printable(const char *text);

/* Returns the candidate that `typed` most likely meant, or NULL if there is none at all. */
const char *rig_nearest_name(const char *typed, const GPtrArray *candidates);

/* Sets the error "unknown WHAT 'typed'; did you mean 'nearest'?". */
void rig_unknown_name(const char *what, const char *typed, const GPtrArray *candidates,
                      GError **error);

#endif
