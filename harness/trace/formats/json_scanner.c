#include "trace/formats/json_scanner.h"

#include "trace/format.h"

#include <cJSON.h>
#include <inttypes.h>
#include <math.h>

enum {
    MAX_DEPTH = 256,
    MAX_PIECE_BYTES = 256 << 20,
    LOOKAHEAD_BYTES = 16, /* A refusal this near the window's end may be for want of more. */
};

/* Sixteen bytes at once, in whatever vector instructions the machine has. */
typedef uint8_t bytes_16 __attribute__((vector_size(16)));

G_STATIC_ASSERT(G_BYTE_ORDER == G_LITTLE_ENDIAN);

/* Returns the first quote, backslash or control character. */
static inline const uint8_t *skip_plain_text(const uint8_t *at, const uint8_t *end) {
    for (; end - at >= 16; at += 16) {
        bytes_16 bytes;
        memcpy(&bytes, at, sizeof bytes);
        bytes_16 special = (bytes_16)((bytes == '"') | (bytes == '\\') | (bytes < ' '));
        uint64_t halves[2];
        memcpy(halves, &special, sizeof halves);
        if (halves[0])
            return at + __builtin_ctzll(halves[0]) / 8;
        if (halves[1])
            return at + 8 + __builtin_ctzll(halves[1]) / 8;
    }
    while (at < end && *at != '"' && *at != '\\' && *at >= ' ')
        at++;
    return at;
}

static size_t escape_length(const uint8_t *at, const uint8_t *end) {
    if (end - at >= 6 && at[1] == 'u') {
        for (size_t i = 2; i < 6; i++) {
            if (!g_ascii_isxdigit(at[i]))
                return 0;
        }
        return 6;
    }
    return end - at >= 2 && at[1] && strchr("\"\\/bfnrt", at[1]) ? 2 : 0;
}

/* Starts at the opening quote. */
static inline bool scan_string(rig_scanner *scanner, rig_token *token) {
    const uint8_t *start = scanner->at + 1;
    const uint8_t *at = skip_plain_text(start, scanner->end);
    while (G_UNLIKELY(at == scanner->end || *at != '"')) {
        scanner->at = at;
        if (at == scanner->end || *at != '\\')
            return rig_scan_refuse(scanner, "a string holds a control character, or is not closed");
        size_t length = escape_length(at, scanner->end);
        if (length == 0)
            return rig_scan_refuse(scanner, "a string has a bad escape");
        at = skip_plain_text(at + length, scanner->end);
    }
    *token = (rig_token){(const char *)start, (size_t)(at - start)};
    scanner->at = at + 1;
    return true;
}

/* False if there is no digit. */
static inline bool skip_digits(rig_scanner *scanner) {
    const uint8_t *start = scanner->at;
    const uint8_t *at = start;
    while (at < scanner->end && (unsigned)(*at - '0') < 10)
        at++;
    scanner->at = at;
    return at != start;
}

static inline bool skip_byte(rig_scanner *scanner, uint8_t byte) {
    bool found = scanner->at < scanner->end && *scanner->at == byte;
    scanner->at += found;
    return found;
}

/* Python writes the last three for numbers that JSON lacks. */
static bool skip_word(rig_scanner *scanner) {
    static const char *const words[] = {"false", "true", "null", "NaN", "Infinity", "-Infinity"};
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++) {
        size_t length = strlen(words[i]);
        if ((size_t)(scanner->end - scanner->at) >= length &&
            memcmp(scanner->at, words[i], length) == 0) {
            scanner->at += length;
            return true;
        }
    }
    return rig_scan_refuse(scanner, "a value is missing");
}

static inline bool skip_number_or_word(rig_scanner *scanner) {
    const uint8_t *start = scanner->at;
    skip_byte(scanner, '-');
    if (!skip_byte(scanner, '0') && !skip_digits(scanner)) {
        scanner->at = start;
        return skip_word(scanner);
    }
    bool valid = !skip_byte(scanner, '.') || skip_digits(scanner);
    if (valid && G_UNLIKELY(skip_byte(scanner, 'e') || skip_byte(scanner, 'E'))) {
        if (!skip_byte(scanner, '+'))
            skip_byte(scanner, '-');
        valid = skip_digits(scanner);
    }
    return valid || rig_scan_refuse(scanner, "a number is cut short");
}

bool rig_scan_key(rig_scanner *scanner, rig_token *key) {
    if (rig_scan_peek(scanner) != '"')
        return rig_scan_refuse(scanner, "a name in quotes is missing");
    return scan_string(scanner, key) &&
           (rig_scan_take(scanner, ':') || rig_scan_refuse(scanner, "a colon is missing"));
}

/* Starts at the opening bracket. */
static bool skip_container(rig_scanner *scanner, unsigned depth) {
    if (depth == MAX_DEPTH)
        return rig_scan_refuse(scanner, "it is nested more than 256 deep");
    uint8_t closer = *scanner->at++ == '{' ? '}' : ']';
    for (bool more = !rig_scan_take(scanner, closer); more;) {
        rig_token unused;
        if (closer == '}' && !rig_scan_key(scanner, &unused))
            return false;
        uint8_t first = rig_scan_peek(scanner);
        bool skipped = first == '"'                   ? scan_string(scanner, &unused)
                       : first == '{' || first == '[' ? skip_container(scanner, depth + 1)
                                                      : skip_number_or_word(scanner);
        if (!skipped || !rig_scan_separator(scanner, closer, &more))
            return false;
    }
    return true;
}

bool rig_scan_value(rig_scanner *scanner, rig_token *value) {
    uint8_t first = rig_scan_peek(scanner);
    if (first == '"')
        return scan_string(scanner, value);
    const uint8_t *start = scanner->at;
    bool valid =
        first == '{' || first == '[' ? skip_container(scanner, 0) : skip_number_or_word(scanner);
    *value = (rig_token){(const char *)start, (size_t)(scanner->at - start)};
    return valid;
}

static bool refuse(const rig_input *input, const rig_scanner *scanner, GError **error) {
    uint64_t offset = rig_input_offset(input) + (uint64_t)(scanner->at - input->at);
    return rig_bad_input(error, "byte %" PRIu64 ": the JSON is %s%s", offset,
                         scanner->at == scanner->end ? "truncated" : "malformed: ",
                         scanner->at == scanner->end ? "" : scanner->problem);
}

bool rig_scan_piece(rig_input *input, rig_piece_scanner *scan, void *piece, GError **error) {
    for (bool grown = true;;) {
        rig_scanner scanner = {input->at, input->end};
        if (G_LIKELY(scan(&scanner, piece))) {
            input->at = scanner.at;
            return true;
        }
        size_t available = rig_input_available(input);
        if (!grown || scanner.end - scanner.at > LOOKAHEAD_BYTES)
            return refuse(input, &scanner, error);
        if (available >= MAX_PIECE_BYTES)
            return rig_bad_input(error, "byte %" PRIu64 ": one JSON value is larger than 256 MiB",
                                 rig_input_offset(input));
        if (!rig_input_fill(input, MIN(2 * available + 1, MAX_PIECE_BYTES), error))
            return false;
        grown = rig_input_available(input) > available;
    }
}

bool rig_scan_end(rig_input *input, GError **error) {
    while (rig_input_fill(input, 1, error)) {
        rig_scanner scanner = {input->at, input->end, "there is more after its end"};
        if (scanner.at == scanner.end)
            return true;
        rig_scan_peek(&scanner);
        if (scanner.at != scanner.end)
            return refuse(input, &scanner, error);
        input->at = input->end;
    }
    return false;
}

bool rig_scan_has_key(const uint8_t *head, size_t length, const char *keys) {
    rig_scanner scanner = {head + rig_byte_order_mark_length(head, length), head + length};
    rig_scan_take(&scanner, '[');
    rig_token key;
    rig_token value;
    for (bool more = rig_scan_take(&scanner, '{'); more && rig_scan_key(&scanner, &key);
         more = rig_scan_value(&scanner, &value) && rig_scan_take(&scanner, ',')) {
        if (rig_lists_name(keys, key.text, key.length))
            return true;
    }
    return false;
}

char *rig_token_text(rig_token token) {
    g_autofree char *quoted = g_strdup_printf("\"%.*s\"", (int)token.length, token.text);
    cJSON *string = cJSON_Parse(quoted);
    /* Half of a surrogate pair is good grammar, but no text. */
    char *text = cJSON_IsString(string) ? g_strdup(string->valuestring)
                                        : g_strndup(token.text, token.length);
    cJSON_Delete(string);
    return text;
}

static bool number_with_exponent(rig_token token, unsigned decimals, int64_t *number) {
    g_autofree char *text = g_strndup(token.text, token.length);
    char *end = NULL;
    double value = round(g_ascii_strtod(text, &end) * pow(10, decimals));
    if (*end || !(fabs(value) < 0x1p63))
        return false;
    *number = (int64_t)value;
    return true;
}

bool rig_token_number(rig_token token, unsigned decimals, int64_t *number) {
    if (token.length == 0)
        return false;
    bool negative = *token.text == '-';
    bool fraction = false;
    int64_t value = 0;
    unsigned missing = decimals;
    for (size_t i = negative; i < token.length; i++) {
        unsigned digit = (unsigned char)token.text[i] - (unsigned)'0';
        if (digit < 10 && (!fraction || missing > 0)) {
            if (__builtin_mul_overflow(value, 10, &value) ||
                __builtin_add_overflow(value, digit, &value))
                return false;
            missing -= fraction;
        } else if (token.text[i] == '.' && !fraction) {
            fraction = true;
        } else if (digit >= 10) {
            return number_with_exponent(token, decimals, number);
        }
    }
    for (; missing > 0; missing--) {
        if (__builtin_mul_overflow(value, 10, &value))
            return false;
    }
    *number = negative ? -value : value;
    return true;
}
