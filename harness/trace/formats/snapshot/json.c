/* Reads JSON into the objects that the pickle of the same data would give. */
#include "trace/format.h"
#include "trace/formats/json_scanner.h"
#include "trace/formats/snapshot/reader.h"

#include <errno.h>
#include <xxhash.h>

/* A long container is stored in steps of so many items, as Python's pickler does. */
enum { BATCH_ITEMS = 2048 };

typedef struct {
    rig_input *input;
    rig_objects *objects;
    RIG_ARRAY(rig_object) open; /* The items of the open containers that are not yet stored. */
    rig_map frames_by_hash;
    GError **error;
} parser;

/* The start of a value: all of it, unless it is a container and `whole` is not set. */
typedef struct {
    bool whole;
    uint8_t first;
    bool more; /* The container is not empty. */
    rig_token token;
} value_start;

static uint8_t closer_of(uint8_t opener) {
    return opener == '{' ? '}' : ']';
}

static bool scan_start(rig_scanner *scanner, void *piece) {
    value_start *start = piece;
    start->first = rig_scan_peek(scanner);
    bool opens = !start->whole && (start->first == '{' || start->first == '[');
    scanner->at += opens;
    /* Only the byte after a number shows that the window does not end within it. */
    if (!(opens || rig_scan_value(scanner, &start->token)) ||
        !(rig_scan_peek(scanner) || rig_scan_refuse(scanner, "it holds a NUL byte")))
        return false;
    start->more = opens && !rig_scan_take(scanner, closer_of(start->first));
    return true;
}

static bool scan_key(rig_scanner *scanner, void *key) {
    return rig_scan_key(scanner, key);
}

static bool scan_separator(rig_scanner *scanner, void *piece) {
    value_start *start = piece;
    return rig_scan_separator(scanner, closer_of(start->first), &start->more);
}

static bool add_text(parser *state, rig_token token, rig_object *text) {
    g_autofree char *plain = memchr(token.text, '\\', token.length) ? rig_token_text(token) : NULL;
    return rig_objects_add_text(state->objects, plain ? plain : token.text,
                                plain ? strlen(plain) : token.length, &text->ref, state->error);
}

/* The token is good JSON, and a byte that is no part of it follows. */
static rig_object number_or_word(rig_token token) {
    if (*token.text == 'n' || *token.text == 't' || *token.text == 'f')
        return (rig_object){.ref = *token.text == 'n'   ? RIG_NONE
                                   : *token.text == 't' ? RIG_TRUE
                                                        : RIG_FALSE};
    bool negative = *token.text == '-';
    char *end = NULL;
    errno = 0;
    rig_object number = {negative ? (uint64_t)g_ascii_strtoll(token.text, &end, 10)
                                  : g_ascii_strtoull(token.text, &end, 10)};
    if (end == token.text + token.length) {
        number.ref = errno ? RIG_HUGE : negative && number.bits ? RIG_NEGATIVE : RIG_UNSIGNED;
        return number;
    }
    double real = g_ascii_strtod(token.text, NULL);
    memcpy(&number.bits, &real, sizeof real);
    number.ref = RIG_REAL;
    return number;
}

static bool read_value(parser *state, unsigned depth, rig_object *value);

/* JSON spells a stack out wherever it recurs, so most of a file need only be passed over. */
static bool read_frames(parser *state, unsigned depth, rig_object *value) {
    value_start start = {.whole = true};
    if (!rig_scan_piece(state->input, scan_start, &start, state->error))
        return false;
    const uint8_t *first = (const uint8_t *)start.token.text - (start.first == '"');
    uint64_t hash = XXH3_64bits(first, (size_t)(state->input->at - first));
    value->ref = rig_map_get(&state->frames_by_hash, hash);
    if (value->ref != RIG_ABSENT)
        return true;
    state->input->at = first;
    return read_value(state, depth, value) &&
           (start.first != '[' || rig_map_put(&state->frames_by_hash, hash, value->ref) ||
            rig_no_memory(state->error));
}

static bool push(parser *state, rig_object item) {
    return rig_array_push(&state->open, item) || rig_no_memory(state->error);
}

static bool read_item(parser *state, unsigned depth, bool has_key) {
    rig_token name;
    rig_object key = {0};
    rig_object value = {0};
    if (has_key && !(rig_scan_piece(state->input, scan_key, &name, state->error) &&
                     add_text(state, name, &key) && push(state, key)))
        return false;
    return (key.ref == WORD(frames) ? read_frames : read_value)(state, depth, &value) &&
           push(state, value);
}

static bool store_items(parser *state, size_t first, rig_ref *container) {
    size_t count = state->open.count - first;
    state->open.count = first;
    return rig_objects_extend(state->objects, container, state->open.items + first, count,
                              state->error) &&
           rig_input_allows(state->input, rig_objects_bytes(state->objects), state->error);
}

static bool read_value(parser *state, unsigned depth, rig_object *value) {
    value_start start = {0};
    if (!rig_scan_piece(state->input, scan_start, &start, state->error))
        return false;
    if (start.first == '"')
        return add_text(state, start.token, value);
    if (start.first != '{' && start.first != '[') {
        *value = number_or_word(start.token);
        return true;
    }
    if (depth == RIG_MAX_NESTING)
        return rig_bad_input(state->error, "it is nested more than %d levels deep",
                             RIG_MAX_NESTING);
    value->ref = start.first == '{' ? RIG_EMPTY_DICT : RIG_EMPTY_LIST;
    for (size_t first = state->open.count; start.more;) {
        if (!read_item(state, depth + 1, start.first == '{') ||
            !rig_scan_piece(state->input, scan_separator, &start, state->error))
            return false;
        if ((!start.more || state->open.count - first == BATCH_ITEMS) &&
            !store_items(state, first, &value->ref))
            return false;
    }
    return true;
}

bool snapshot_parse_json(rig_input *input, rig_objects *objects, rig_ref *root, GError **error) {
    parser state = {input, objects, .error = error};
    rig_object value = {0};
    input->at += rig_byte_order_mark_length(input->at, rig_input_available(input));
    bool done = read_value(&state, 0, &value) && rig_scan_end(input, error);
    *root = value.ref;
    rig_array_clear(&state.open);
    rig_map_clear(&state.frames_by_hash);
    return done;
}
