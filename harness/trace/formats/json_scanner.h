/* Walks JSON in place, checking its grammar and copying nothing. Nearly all of a profiler trace is
 * passed over, and a parser that calls back for every token spends its time on that. */
#ifndef ALLOCRIG_TRACE_FORMATS_JSON_SCANNER_H
#define ALLOCRIG_TRACE_FORMATS_JSON_SCANNER_H

#include "base/input.h"

typedef struct {
    const uint8_t *at, *end;
    const char *problem; /* Set by the first function to return false. */
} rig_scanner;

/* A value as it stands in the file. A string comes without its quotes, and with its escapes. */
typedef struct {
    const char *text;
    size_t length;
} rig_token;

#define rig_token_is(token, word)                                                                  \
    ((token).length == sizeof(word) - 1 && memcmp((token).text, word, sizeof(word) - 1) == 0)

/* Scans a piece of the file that must be in memory at once. If the window ends within the piece, it
 * is called again on a larger one, so it must change nothing else. */
typedef bool rig_piece_scanner(rig_scanner *scanner, void *piece);

/* Consumes one piece. Its tokens last until the input is next filled. */
bool rig_scan_piece(rig_input *input, rig_piece_scanner *scan, void *piece, GError **error);
/* Checks that only white space is left. */
bool rig_scan_end(rig_input *input, GError **error);

static inline bool rig_scan_refuse(rig_scanner *scanner, const char *problem) {
    scanner->problem = problem;
    return false;
}

/* Passes over white space, and returns the next byte, or 0 at the end. */
static inline uint8_t rig_scan_peek(rig_scanner *scanner) {
    const uint8_t *at = scanner->at;
    const uint64_t spaces = UINT64_C(1) << ' ' | 1 << '\n' | 1 << '\r' | 1 << '\t';
    while (at < scanner->end && *at <= ' ' && spaces >> *at & 1)
        at++;
    scanner->at = at;
    return at < scanner->end ? *at : 0;
}

/* Consumes the next byte if it is this one. */
static inline bool rig_scan_take(rig_scanner *scanner, uint8_t byte) {
    bool found = rig_scan_peek(scanner) == byte;
    scanner->at += found;
    return found;
}

/* After an item: consumes the comma or the closing bracket, and says whether it was the comma. */
static inline bool rig_scan_separator(rig_scanner *scanner, uint8_t closer, bool *more) {
    *more = rig_scan_take(scanner, ',');
    return *more || rig_scan_take(scanner, closer) ||
           rig_scan_refuse(scanner, "a comma or a closing bracket is missing");
}

/* A member's name and its colon. */
bool rig_scan_key(rig_scanner *scanner, rig_token *key);
/* A value of any type. */
bool rig_scan_value(rig_scanner *scanner, rig_token *value);

/* Keys of which a profiler trace has one near its start, for rig_scan_has_key. */
#define RIG_PROFILER_KEYS "traceEvents schemaVersion ph"

/* Says whether the object that a file starts with, or the first in the list that it starts with,
 * has one of `keys` within `head`. They are separated by spaces. */
bool rig_scan_has_key(const uint8_t *head, size_t length, const char *keys);

/* Returns a string token's text. */
char *rig_token_text(rig_token token);
/* Reads a number, or a string that holds one, times 10^`decimals`. False if there is none, or if it
 * is too large. */
bool rig_token_number(rig_token token, unsigned decimals, int64_t *number);

#endif
