#include "trace/formats/csv_table.h"

#include "trace/format.h"

#include <csv.h>
#include <xxhash.h>

enum {
    HEADER_LINES = 32,
    MAX_FIELDS = 1024, /* Those beyond are ignored. */
    MAX_ROW_BYTES = 16 << 20,
    CHUNK_BYTES = 64 << 10,
    /* What a field is for, if not for one of the layout's columns. */
    IGNORED = RIG_MAX_CSV_COLUMNS,
    OWNER, /* It may tell apart memory that must not be merged. */
    UNIT,
};

static const char owner_names[] = RIG_CSV_DEVICE_WORDS
    " gpu dev rank local_rank global_rank pid process process_id host hostname "
    "localrank globalrank processid";
static const char spreadsheet_errors[] = "#DIV/0! #N/A #NAME? #NULL! #NUM! #REF! #VALUE!";
static const char unit_names[] = "unit units size_unit";

typedef struct {
    const rig_csv_layout *layout;
    uint8_t delimiter;
    uint8_t columns[MAX_FIELDS]; /* By field: its column, or what else it is for. */
    size_t fields;
    bool present[RIG_MAX_CSV_COLUMNS], has_first_name[RIG_MAX_CSV_COLUMNS];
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
        if (rig_lists_name(layout->names[column], name, length))
            return column;
    }
    return IGNORED;
}

static bool is_first_of(const char *names, const char *name) {
    return g_str_has_prefix(names, name) && strcspn(names, " ") == strlen(name);
}

static uint8_t purpose_of(const char *name) {
    return rig_lists_name(owner_names, name, strlen(name))  ? OWNER
           : rig_lists_name(unit_names, name, strlen(name)) ? UNIT
                                                            : IGNORED;
}

/* Returns what a field is for, given that an earlier one has its column too. */
static uint8_t settle_rivals(header *found, uint8_t column, const char *name) {
    const char *names = found->layout->names[column];
    bool is_first = is_first_of(names, name);
    if (column < found->layout->required || is_first == found->has_first_name[column])
        found->repeated = names;
    uint8_t *earlier = memchr(found->columns, column, found->fields);
    if (is_first)
        *earlier = purpose_of(strcmp(names, RIG_CSV_DEVICE) == 0 ? "device" : "");
    return is_first ? column : purpose_of(name);
}

static void take_header_field(void *field, size_t length, void *context) {
    header *found = context;
    if (found->fields == MAX_FIELDS)
        return;
    g_autofree char *name = plain_name(field, length);
    uint8_t column = column_called(found->layout, name);
    if (column == IGNORED)
        column = purpose_of(name);
    else if (found->present[column])
        column = settle_rivals(found, column, name);
    if (column < IGNORED) {
        found->present[column] = true;
        found->has_first_name[column] = is_first_of(found->layout->names[column], name);
    }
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
    length = MIN(length, RIG_HEAD_BYTES);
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
    bool comment, filled, at_end;
    bool overfull;                       /* The row has more cells than the header. */
    bool has_unit;                       /* ...a unit other than bytes. */
    uint64_t owner;                      /* A hash of its OWNER cells, or 0. */
    rig_map owner_by_device;             /* By a hash of the device's cell. */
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
    state->overfull |= field >= state->header.fields && field < MAX_FIELDS;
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
    uint8_t column = field < state->header.fields ? state->header.columns[field] : IGNORED;
    if (G_LIKELY(column < IGNORED)) {
        state->offsets[column] = state->text.count;
        state->text.count += length + 1;
        state->filled = true;
    } else if (column == OWNER) {
        state->owner = XXH3_64bits_withSeed(cell, length, state->owner);
    } else if (column == UNIT) {
        state->has_unit |=
            g_ascii_strcasecmp(cell, "b") != 0 && g_ascii_strncasecmp(cell, "byte", 4) != 0;
    }
}

/* "# a" is always a comment, and so is a row with the # before a cell that is no id. */
static bool is_comment(const reader *state, const rig_csv_row *row) {
    const rig_csv_layout *layout = row->layout;
    uint8_t first = state->header.columns[0];
    if (first < IGNORED &&
        rig_lists_name(spreadsheet_errors, row->cells[first], strlen(row->cells[first])))
        return false;
    return !layout->is_data || first != column_called(layout, "id") ||
           g_ascii_isspace(row->cells[first][1]) || !layout->is_data(row);
}

static bool check_owner(reader *state, const rig_csv_row *row) {
    uint8_t column = column_called(row->layout, "device");
    const char *device = column == IGNORED ? "" : row->cells[column];
    uint64_t key = XXH3_64bits(device, strlen(device));
    uint32_t owner = (uint32_t)(state->owner >> 33);
    uint32_t known = rig_map_get(&state->owner_by_device, key);
    if (known == RIG_ABSENT)
        return rig_map_put(&state->owner_by_device, key, owner) || rig_no_memory(&state->error);
    return known == owner ||
           rig_bad_input(&state->error,
                         "a column such as gpu, rank or pid changes here while the device does "
                         "not, which would merge their memory; call that column device, or remove "
                         "it to merge them");
}

static void visit_row(reader *state) {
    rig_csv_row row = {state->header.layout, .line = state->line, .is_open = state->at_end,
                       .is_short = state->field < state->header.fields};
    for (size_t i = 0; i < RIG_MAX_CSV_COLUMNS; i++)
        row.cells[i] = state->text.items + state->offsets[i];
    if (state->comment && is_comment(state, &row))
        return;
    if (state->overfull)
        rig_bad_input(&state->error, "the row has more cells than the header has names");
    else if (state->has_unit)
        rig_bad_input(&state->error, "the unit column would be ignored; write sizes in bytes, or "
                                     "with their unit in one cell, as in 4 MiB");
    else if (!state->owner || check_owner(state, &row))
        state->visit(&row, state->context, &state->error);
}

static void take_row(int terminator, void *context) {
    reader *state = context;
    if ((state->filled || state->overfull) && !state->error)
        visit_row(state);
    if (state->error)
        return;
    bool ends_crlf = state->field == 0 && state->last_terminator == '\r' && terminator == '\n';
    state->line += state->inner_lines + !ends_crlf;
    state->last_terminator = terminator;
    state->field = state->row_bytes = state->inner_lines = 0;
    state->comment = state->filled = state->overfull = state->has_unit = false;
    state->owner = 0;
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
    state->at_end = true;
    /* libcsv notices an open quote only in strict mode, which would refuse stray ones as well. */
    csv_set_opts(parser, CSV_STRICT | CSV_STRICT_FINI);
    if (csv_fini(parser, take_field, take_row, state) != 0)
        rig_bad_input(&state->error, "a quote is never closed");
}

bool rig_csv_read(const rig_csv_layout *layout, rig_input *input, rig_csv_visitor *visit,
                  void *context, GError **error) {
    reader state = {.visit = visit, .context = context};
    if (!rig_input_fill(input, RIG_HEAD_BYTES, error))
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
    rig_map_clear(&state.owner_by_device);
    if (state.error)
        g_propagate_prefixed_error(error, state.error, "line %" G_GUINT64_FORMAT ": ", state.line);
    return !state.error;
}
