#include "trace/formats/csv_cells.h"

#include "base/text.h"

#include <allocrig/allocator.h>
#include <xxhash.h>

bool rig_cell_refuse(const rig_csv_row *row, unsigned column, const char *complaint,
                     GError **error) {
    const char *names = row->layout->names[column];
    return rig_bad_input(error, "%.*s '%.60s' %s", (int)strcspn(names, " "), names,
                         row->cells[column], complaint);
}

bool rig_cell_require(const rig_csv_row *row, unsigned column, GError **error) {
    const char *names = row->layout->names[column];
    return *row->cells[column] ||
           rig_bad_input(error, "the %.*s cell is empty", (int)strcspn(names, " "), names);
}

/* Appends digits to `number`, and returns where they end, or NULL if they overflow it. */
static inline const char *take_digits(const char *at, unsigned base, uint64_t *number) {
    for (;; at++) {
        unsigned digit = (unsigned char)*at - (unsigned)'0';
        if (digit > 9) {
            if (base == 10 || !g_ascii_isxdigit(*at))
                return at;
            digit = ((unsigned char)*at & 7U) + 9;
        }
        if (__builtin_mul_overflow(*number, base, number) ||
            __builtin_add_overflow(*number, digit, number))
            return NULL;
    }
}

static bool has_hex_prefix(const char *text) {
    return text[0] == '0' && (text[1] == 'x' || text[1] == 'X');
}

static bool parse_hex(const char *text, uint64_t *number) {
    text += has_hex_prefix(text) ? 2 : 0;
    *number = 0;
    const char *end = take_digits(text, 16, number);
    return end && end != text && !*end;
}

/* "1.000" could be one or a thousand. */
static bool is_ambiguous_group(const char *at) {
    return strcmp(at, ".000") == 0 || strcmp(at, ",000") == 0;
}

/* Reads on from the first separator of "4,194,304". */
static bool parse_groups(const char *at, uint64_t *number) {
    static const char *const separators[] = {",", ".", " ", "'", "\u00a0", "\u202f"};
    if (is_ambiguous_group(at))
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(separators); i++) {
        const char *group = at;
        while (group && g_str_has_prefix(group, separators[i])) {
            const char *digits = group + strlen(separators[i]);
            group = take_digits(digits, 10, number);
            group = group && group - digits == 3 ? group : NULL;
        }
        if (group != at)
            return group && !*group;
    }
    return false;
}

/* Reads on from the point of "4.194304E+06". With fewer digits it may have been rounded. */
static bool parse_exact_exponent(const char *at, uint64_t *number) {
    const char *letter = *at == '.' || *at == ',' ? take_digits(at + 1, 10, number) : NULL;
    if (!letter || g_ascii_tolower(*letter) != 'e')
        return false;
    uint64_t exponent = 0;
    const char *end = take_digits(letter + 1 + (letter[1] == '+'), 10, &exponent);
    return end && !*end && exponent > 0 && exponent == (uint64_t)(letter - at - 1);
}

static inline bool parse_number(const char *text, uint64_t *number) {
    if (has_hex_prefix(text))
        return parse_hex(text, number);
    *number = 0;
    const char *end = take_digits(text, 10, number);
    if (!end || end == text)
        return false;
    if (G_LIKELY(!*end))
        return true;
    if (strpbrk(end, "eE"))
        return parse_exact_exponent(end, number);
    size_t zeroes = strspn(end + 1, "0");
    if ((*end == '.' || *end == ',') && zeroes && !end[1 + zeroes] &&
        (zeroes != 3 || end - text > 3))
        return true;
    return end - text <= 3 && *text != '0' && parse_groups(end, number);
}

static bool refuse_number(const rig_csv_row *row, unsigned column, const char *complaint,
                          GError **error) {
    const char *text = row->cells[column];
    if (strstr(text, "E+") || strstr(text, "e+"))
        complaint = "may have been rounded by a spreadsheet; write all its digits";
    else if (is_ambiguous_group(text + strspn(text, "-0123456789")))
        complaint = "could have decimals or a thousands separator; write plain digits";
    return rig_cell_refuse(row, column, complaint, error);
}

static const char not_unsigned[] = "is not a whole number from 0 to 2^64 in plain digits";

bool rig_cell_number(const rig_csv_row *row, unsigned column, uint64_t *number, GError **error) {
    const char *text = row->cells[column];
    return !*text || parse_number(text, number) || refuse_number(row, column, not_unsigned, error);
}

bool rig_cell_signed(const rig_csv_row *row, unsigned column, int64_t *number, GError **error) {
    const char *text = row->cells[column];
    bool negative = *text == '-';
    uint64_t magnitude = 0;
    if (!*text)
        return true;
    if (!parse_number(text + negative, &magnitude) || magnitude > (uint64_t)INT64_MAX + negative)
        return refuse_number(row, column, "is not a whole number in plain digits", error);
    *number = (int64_t)(negative ? -magnitude : magnitude);
    return true;
}

bool rig_cell_hex(const rig_csv_row *row, unsigned column, uint64_t *number, GError **error) {
    const char *text = row->cells[column];
    text = strcmp(text, "(nil)") == 0 || strcmp(text, "0.0") == 0 ? "0" : text;
    return !*text || parse_hex(text, number) ||
           rig_cell_refuse(row, column, "is not a hexadecimal number", error);
}

bool rig_cell_size(const rig_csv_row *row, unsigned column, uint64_t *bytes, GError **error) {
    const char *text = row->cells[column];
    if (!*text || parse_number(text, bytes))
        return true;
    return (g_ascii_isalpha(text[strlen(text) - 1]) && rig_parse_size(text, bytes, NULL)) ||
           refuse_number(row, column, not_unsigned, error);
}

bool rig_cell_alignment(const rig_csv_row *row, unsigned column, uint64_t *bytes, GError **error) {
    return rig_cell_size(row, column, bytes, error) &&
           ((*bytes <= RIG_GIB && (*bytes & (*bytes - 1)) == 0) ||
            rig_cell_refuse(row, column, "is not a power of two of at most 1 GiB", error));
}

bool rig_cell_device(const rig_csv_row *row, unsigned column, int *device, GError **error) {
    const char *text = row->cells[column];
    if (!*text)
        return true;
    uint64_t number = 0;
    if (strcmp(text, "-1") == 0 || g_ascii_strcasecmp(text, "cpu") == 0)
        *device = -1;
    else if (parse_number(text + (g_str_has_prefix(text, "cuda:") ? 5 : 0), &number) &&
             number <= G_MAXINT)
        *device = (int)number;
    else
        return rig_cell_refuse(row, column, "is neither a device number nor cpu", error);
    return true;
}

void rig_cell_name(const rig_csv_row *row, unsigned column, uint64_t *name) {
    const char *text = row->cells[column];
    if (*text && !parse_number(text, name))
        *name = XXH3_64bits(text, strlen(text));
}
