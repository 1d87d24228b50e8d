#include "base/text.h"

#include <inttypes.h>
#include <math.h>

static const char unit_letters[] = "KMGTPE";

/* Returns the unit's size in bytes, or 0 if it is not one. */
static uint64_t unit_bytes(const char *unit) {
    static const char *const plain[] = {"", "b", "byte", "bytes", NULL};
    static const char *const endings[] = {"", "b", "i", "ib", NULL};
    g_autofree char *lower = g_strstrip(g_ascii_strdown(unit, -1));
    if (g_strv_contains(plain, lower))
        return 1;
    const char *letter = strchr(unit_letters, g_ascii_toupper(lower[0]));
    if (!letter || !g_strv_contains(endings, lower + 1))
        return 0;
    return RIG_KIB << 10 * (letter - unit_letters);
}

bool rig_parse_size(const char *text, uint64_t *bytes, GError **error) {
    const char *start = text + strspn(text, " ");
    char *end = NULL;
    double number = g_ascii_isdigit(*start) || *start == '.' ? g_ascii_strtod(start, &end) : 0;
    uint64_t unit = end && end != start ? unit_bytes(end) : 0;
    if (unit == 0 || (unit == 1 && number != floor(number)))
        return rig_bad_input(error, "'%s' is not a size; write it like 24GiB, 31.75 GiB or 1048576",
                             text);
    if (number * (double)unit > (double)RIG_MAX_BYTES)
        return rig_bad_input(error, "the size '%s' is too large", text);
    /* A double would round whole numbers above 2^53. */
    bool whole = start + strspn(start, "0123456789") == end;
    *bytes = whole ? g_ascii_strtoull(start, NULL, 10) * unit : (uint64_t)(number * (double)unit);
    return true;
}

/* Refuses a bare number from `low` to below `high`. */
static bool parse_with_unit(const char *text, uint64_t low, uint64_t high, uint64_t *bytes,
                            GError **error) {
    enum { LARGEST_CARD_GIB = 300 };
    if (!rig_parse_size(text, bytes, error))
        return false;
    return *bytes < low || *bytes >= high || strpbrk(text, "bBkKmMgG") ||
           rig_bad_input(error,
                         "'%s' has no unit; write %" PRIu64 "%s, or %" PRIu64 "B if you mean bytes",
                         text, *bytes, *bytes < LARGEST_CARD_GIB ? "GiB" : "MiB", *bytes);
}

bool rig_parse_limit(const char *text, uint64_t *bytes, GError **error) {
    return parse_with_unit(text, 2, RIG_KIB, bytes, error);
}

bool rig_parse_card_size(const char *text, uint64_t *bytes, GError **error) {
    return parse_with_unit(text, 1, RIG_MIB, bytes, error);
}

G_GNUC_PRINTF(1, 2) static rig_short_text format(const char *pattern, ...) {
    rig_short_text result;
    va_list arguments;
    va_start(arguments, pattern);
    g_vsnprintf(result.text, sizeof result.text, pattern, arguments);
    va_end(arguments);
    return result;
}

rig_short_text rig_size_text(uint64_t bytes) {
    if (bytes == RIG_UNKNOWN)
        return format("-");
    if (bytes < RIG_KIB)
        return format("%" PRIu64 " B", bytes);
    unsigned power = (g_bit_storage(bytes) - 1) / 10;
    return format("%.*f %ciB", bytes < RIG_GIB ? 1 : 2, ldexp((double)bytes, -10 * (int)power),
                  unit_letters[power - 1]);
}

rig_short_text rig_count_text(uint64_t count) {
    if (count < 1000)
        return format("%" PRIu64, count);
    return format("%s,%03" PRIu64, rig_count_text(count / 1000).text, count % 1000);
}

rig_short_text rig_percent_text(double share) {
    return isnan(share) ? format("-") : format("%.1f%%", 100 * share);
}

rig_short_text rig_rate_text(double per_second) {
    if (isnan(per_second))
        return format("-");
    return per_second < 1e6 ? format("%.1f k/s", per_second / 1e3)
                            : format("%.1f M/s", per_second / 1e6);
}

rig_short_text rig_duration_text(double seconds) {
    if (isnan(seconds))
        return format("-");
    if (seconds >= 1 || seconds == 0)
        return format("%.*f s", seconds == 0 ? 0 : 2, seconds);
    if (seconds >= 1e-3)
        return format("%.1f ms", seconds * 1e3);
    return seconds >= 1e-6 ? format("%.1f us", seconds * 1e6) : format("%.1f ns", seconds * 1e9);
}

char *rig_printable(const char *text) {
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    GString *result = g_string_sized_new(strlen(valid));
    for (const char *at = valid; *at; at = g_utf8_find_next_char(at, NULL)) {
        gunichar character = g_utf8_get_char(at);
        if (character == '\n' || g_unichar_isprint(character))
            g_string_append_unichar(result, character);
        else
            g_string_append_printf(result, "\\u%04x", character);
    }
    return g_string_free(result, false);
}

/* The Levenshtein distance, without regard to letter case. */
static size_t edit_distance(const char *typed, const char *name) {
    size_t length = strlen(name);
    g_autofree size_t *row = g_new(size_t, length + 1);
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (; *typed; typed++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            size_t replace = diagonal + (g_ascii_tolower(*typed) != g_ascii_tolower(name[j - 1]));
            diagonal = row[j];
            size_t shorter = MIN(row[j], row[j - 1]);
            row[j] = MIN(replace, shorter + 1);
        }
    }
    return row[length];
}

const char *rig_nearest_name(const char *typed, const GPtrArray *candidates) {
    const char *nearest = NULL;
    size_t least = SIZE_MAX;
    for (unsigned i = 0; i < candidates->len; i++) {
        const char *name = candidates->pdata[i];
        /* Leaving off the end of a name counts as one slip. */
        size_t distance = *typed && g_str_has_prefix(name, typed) ? 1 : edit_distance(typed, name);
        if (distance < least) {
            least = distance;
            nearest = name;
        }
    }
    return nearest;
}

void rig_unknown_name(const char *what, const char *typed, const GPtrArray *candidates,
                      GError **error) {
    const char *nearest = rig_nearest_name(typed, candidates);
    if (nearest)
        rig_bad_input(error, "unknown %s '%s'; did you mean '%s'?", what, typed, nearest);
    else
        rig_bad_input(error, "unknown %s '%s'; there are none", what, typed);
}
