#include "trace/formats/csv_table.h"

#include "trace/format.h"

#include <csv.h>

enum {
    HEADER_LINES = 32,
    HEADER_BYTES = 64 << 10,
    MAX_FIELDS = 1024, /* Those beyond are ignored. */
    MAX_ROW_BYTES = 16 << 20,
    CHUNK_BYTES = 64 << 10,
    IGNORED = RIG_MAX_CSV_COLUMNS,
};

typedef struct {
    const rig_csv_layout *layout;
    uint8_t delimiter;
    uint8_t columns[MAX_FIELDS]; /* By field: its column, or IGNORED. */
    size_t fields;
    bool present[RIG_MAX_CSV_COLUMNS + 1];
    const char *repeated; /* The names of a column that is there twice. */
    size_t end;           /* The offset of the line's end. */
    uint64_t line;
} header;

/* "Size (bytes)" becomes "size_bytes". */
static char *plain_name(const char *field, size_t length) {
    GString *name = g_string_new(NULL);
    for (size_t i = 0; i < length; i++) {
        if (!g_ascii_isalnum(field[i]))
            continue;
        if (name->len && !g_ascii_isalnum(field[i - 1]))
            g_string_append_c(name, '_');
        g_string_append_c(name, g_ascii_tolower(field[i]));
    }
    return g_string_free(name, false);
}

static uint8_t column_called(const rig_csv_layout *layout, const char *name) {
    size_t length = strlen(name);
    for (uint8_t column = 0; column < RIG_MAX_CSV_COLUMNS && layout->names[column]; column++) {
        for (const char *at = layout->names[column]; *at; at += strspn(at, " ")) {
            size_t span = strcspn(at, " ");
            if (span == length && memcmp(at, name, length) == 0)
                return column;
            at += span;
        }
    }
    return IGNORED;
}

static void take_header_field(void *field, size_t length, void *context) {
    header *found = context;
    if (found->fields == MAX_FIELDS)
        return;
    g_autofree char *name = plain_name(field, length);
    uint8_t column = column_called(found->layout, name);
    if (column != IGNORED && found->present[column])
        found->repeated = found->layout->names[column];
    found->present[column] = true;
    found->columns[found->fields++] = column;
}

static bool is_header(header *found, const uint8_t *line, size_t length) {
    struct csv_parser parser;
    csv_init(&parser, 0);
    csv_set_delim(&parser, found->delimiter);
    csv_parse(&parser, line, length, take_header_field, NULL, found);
    csv_fini(&parser, take_header_field, NULL, found);
    csv_free(&parser);
    const rig_csv_layout *layout = found->layout;
    return !memchr(found->present, false, layout->required) &&
           (!layout->one_of || memchr(found->present + layout->required, true, layout->one_of));
}

static bool find_header(const rig_csv_layout *layout, const uint8_t *head, size_t length,
                        header *found) {
    length = MIN(length, HEADER_BYTES);
    size_t start = rig_byte_order_mark_length(head, length);
    for (uint64_t line = 1; line <= HEADER_LINES && start < length; line++) {
        size_t end = start;
        while (end < length && head[end] != '\n' && head[end] != '\r')
            end++;
        for (const char *delimiter = ",;\t|"; *delimiter; delimiter++) {
            *found = (header){layout, (uint8_t)*delimiter, .end = end, .line = line};
            if (memchr(head + start, *delimiter, end - start) &&
                is_header(found, head + start, end - start))
                return true;
        }
        start = end + 1 + (end + 1 < length && memcmp(head + end, "\r\n", 2) == 0);
    }
    return false;
}

bool rig_csv_recognises(const rig_csv_layout *layout, const uint8_t *head, size_t length) {
    header found;
    return find_header(layout, head, length, &found);
}

typedef struct {
    header header;
    rig_csv_visitor *visit;
    void *context;
    GError *error;

    uint64_t line;        /* On which the row starts. */
    uint64_t inner_lines; /* Line breaks within its quoted cells. */
    int last_terminator;
    size_t field, row_bytes;
    bool comment, filled;
    RIG_ARRAY(char) text;                /* The row's cells, after a first one that is empty. */
    size_t offsets[RIG_MAX_CSV_COLUMNS]; /* By column: where its cell is in `text`. */
} reader;

static void take_field(void *data, size_t length, void *context) {
    reader *state = context;
    size_t field = state->field++;
    if (length == 0 || state->error)
        return;
    const char *text = data;
    state->comment |= field == 0 && text[0] == '#';
    if (field >= state->header.fields && field < MAX_FIELDS && !state->comment) {
        rig_bad_input(&state->error, "the row has more cells than the header has names");
        return;
    }
    if (!rig_array_reserve(&state->text, length + 1)) {
        rig_no_memory(&state->error);
        return;
    }
    char *cell = state->text.items + state->text.count;
    for (size_t i = 0; i < length; i++) {
        cell[i] = text[i];
        if (G_LIKELY(text[i] > '\n'))
            continue;
        state->inner_lines += text[i] == '\n';
        if (text[i] == '\0' && !state->error)
            rig_bad_input(&state->error, "there is a NUL byte, so this is not text");
    }
    cell[length] = '\0';
    if (field < state->header.fields && state->header.columns[field] != IGNORED) {
        state->offsets[state->header.columns[field]] = state->text.count;
        state->text.count += length + 1;
        state->filled = true;
    }
}

static void take_row(int terminator, void *context) {
    reader *state = context;
    if (state->filled && !state->comment && !state->error) {
        rig_csv_row row = {state->header.layout, .line = state->line};
        for (size_t i = 0; i < RIG_MAX_CSV_COLUMNS; i++)
            row.cells[i] = state->text.items + state->offsets[i];
        state->visit(&row, state->context, &state->error);
    }
    if (state->error)
        return;
    bool ends_crlf = state->field == 0 && state->last_terminator == '\r' && terminator == '\n';
    state->line += state->inner_lines + !ends_crlf;
    state->last_terminator = terminator;
    state->field = state->row_bytes = state->inner_lines = 0;
    state->comment = state->filled = false;
    state->text.count = 1;
    memset(state->offsets, 0, sizeof state->offsets);
}

static void parse_rows(reader *state, struct csv_parser *parser, rig_input *input) {
    while (!state->error && rig_input_fill(input, 1, &state->error) && rig_input_available(input)) {
        size_t length = MIN(rig_input_available(input), CHUNK_BYTES);
        state->row_bytes += length;
        size_t taken = csv_parse(parser, input->at, length, take_field, take_row, state);
        input->at += length;
        if (!state->error && taken < length)
            rig_no_memory(&state->error);
        if (!state->error && state->row_bytes > MAX_ROW_BYTES)
            rig_bad_input(&state->error, "the row is longer than 16 MiB; is a quote left open?");
    }
    if (state->error)
        return;
    /* libcsv notices an open quote only in strict mode, which would refuse stray ones as well. */
    csv_set_opts(parser, CSV_STRICT | CSV_STRICT_FINI);
    if (csv_fini(parser, take_field, take_row, state) != 0)
        rig_bad_input(&state->error, "a quote is never closed");
}

bool rig_csv_read(const rig_csv_layout *layout, rig_input *input, rig_csv_visitor *visit,
                  void *context, GError **error) {
    reader state = {.visit = visit, .context = context};
    if (!rig_input_fill(input, HEADER_BYTES, error))
        return false;
    if (!find_header(layout, input->at, rig_input_available(input), &state.header))
        return rig_bad_input(error, "there is no header");
    state.line = state.header.line;
    input->at += state.header.end;

    const char *repeated = state.header.repeated;
    if (repeated)
        rig_bad_input(&state.error, "two columns both give the %.*s", (int)strcspn(repeated, " "),
                      repeated);
    else if (!rig_array_push(&state.text, '\0'))
        rig_no_memory(&state.error);
    struct csv_parser parser;
    csv_init(&parser, CSV_REPALL_NL);
    csv_set_delim(&parser, state.header.delimiter);
    csv_set_blk_size(&parser, CHUNK_BYTES);
    parse_rows(&state, &parser, input);
    csv_free(&parser);
    rig_array_clear(&state.text);
    if (state.error)
        g_propagate_prefixed_error(error, state.error, "line %" G_GUINT64_FORMAT ": ", state.line);
    return !state.error;
}
