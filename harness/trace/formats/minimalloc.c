/* MiniMalloc's problems: buffers with lifetimes in abstract time, in any order. */
#include "trace/format.h"
#include "trace/formats/csv_cells.h"
#include "trace/formats/devices.h"
#include "trace/formats/events.h"

#include <inttypes.h>

enum { ID, LOWER, SIZE, UPPER, INCLUSIVE_END, ALIGNMENT, DEVICE };

static bool has_numbers(const rig_csv_row *row) {
    const char *lower = row->cells[LOWER];
    return g_ascii_isdigit(lower[*lower == '-']) || g_ascii_isdigit(*row->cells[SIZE]);
}

static const rig_csv_layout layout = {
    .names = {"id buffer buffer_id", "lower begin start", "size", "upper", "end",
              "alignment align alignment_bytes", RIG_CSV_DEVICE},
    .required = 3,
    .one_of = 2,
    .is_data = has_numbers,
};

/* Either end of a buffer's life. */
typedef struct {
    int64_t time;
    uint64_t line, key, bytes;
    rig_builder *builder;
    uint32_t origin;
    rig_event_kind kind;
} endpoint;

typedef struct {
    const rig_input *input;
    rig_file_devices devices;
    RIG_ARRAY(endpoint) endpoints;
    uint64_t total_bytes; /* Of the rows so far. */
} reader;

/* A spreadsheet's row of totals is also a valid buffer, which would hide the true peak. */
static bool is_total(const reader *state, const char *id, uint64_t bytes) {
    if (bytes != state->total_bytes || bytes == 0)
        return false;
    g_autofree char *name = g_ascii_strdown(id, -1);
    return strstr(name, "total") || g_str_has_prefix(name, "sum");
}

static bool read_row(const rig_csv_row *row, void *context, GError **error) {
    reader *state = context;
    endpoint lower = {.line = row->line, .kind = RIG_EVENT_ALLOC};
    rig_origin_names names = {0};
    int64_t end = 0;
    int number = 0;
    unsigned end_column = *row->cells[UPPER] || !*row->cells[INCLUSIVE_END] ? UPPER : INCLUSIVE_END;
    if (!rig_cell_require(row, ID, error) || !rig_cell_require(row, LOWER, error) ||
        !rig_cell_require(row, end_column, error) || !rig_cell_require(row, SIZE, error) ||
        !rig_cell_signed(row, LOWER, &lower.time, error) ||
        !rig_cell_signed(row, end_column, &end, error) ||
        !rig_cell_size(row, SIZE, &lower.bytes, error) ||
        !rig_cell_device(row, DEVICE, &number, error) ||
        !rig_cell_alignment(row, ALIGNMENT, &names.alignment_bytes, error))
        return false;
    if (is_total(state, row->cells[ID], lower.bytes))
        return rig_cell_refuse(
            row, ID, "is the sum of the rows above; delete the row, or rename it if it is a buffer",
            error);
    state->total_bytes += lower.bytes;
    end += end_column == INCLUSIVE_END && end < INT64_MAX;
    if (end < lower.time)
        return rig_cell_refuse(row, end_column, "is before the buffer's life begins", error);
    if (end == lower.time)
        return true;

    rig_cell_name(row, ID, &lower.key);
    names.alignment_bytes = names.alignment_bytes == 1 ? 0 : names.alignment_bytes;
    rig_file_device *device = rig_file_device_get(&state->devices, number, error);
    /* Nothing is checked until all rows are sorted. */
    if (!device || !rig_file_device_origin(device, &names, &lower.origin, error) ||
        !rig_input_allows(state->input, rig_array_bytes(&state->endpoints), error))
        return false;
    lower.builder = device->builder;
    endpoint upper = lower;
    upper.time = end;
    upper.kind = RIG_EVENT_FREE;
    return (rig_array_push(&state->endpoints, lower) && rig_array_push(&state->endpoints, upper)) ||
           rig_no_memory(error);
}

/* At equal times frees come first, and then the file's order holds. */
static int in_order(const void *a, const void *b) {
    const endpoint *x = a;
    const endpoint *y = b;
    if (x->time != y->time)
        return rig_compare(x->time, y->time);
    if (x->kind != y->kind)
        return x->kind == RIG_EVENT_FREE ? -1 : 1;
    return rig_compare(x->line, y->line);
}

static bool add_events(reader *state, GError **error) {
    rig_array_sort(&state->endpoints, in_order);
    for (size_t i = 0; i < state->endpoints.count; i++) {
        const endpoint *point = &state->endpoints.items[i];
        rig_entry entry = {.key = point->key, .bytes = point->bytes, .origin = point->origin};
        if (!rig_builder_add(point->builder, point->kind, &entry, error))
            return rig_failed_at(error, "line %" PRIu64 ": ", point->line);
    }
    return state->endpoints.count > 0 || rig_bad_input(error, "it has no buffer that is ever live");
}

static bool read_problem(rig_input *input, GPtrArray *traces, GError **error) {
    reader state = {input, rig_file_devices_start()};
    bool added = rig_csv_read(&layout, input, read_row, &state, error) && add_events(&state, error);
    rig_array_clear(&state.endpoints);
    bool done = added && rig_file_devices_finish(&state.devices, traces, error);
    rig_file_devices_clear(&state.devices);
    return done;
}

/* Time is the number of the event. Rows come in the order of allocation. */
static bool write_problem(const rig_trace *const *traces, G_GNUC_UNUSED size_t count, FILE *stream,
                          GError **error) {
    const rig_trace *trace = traces[0];
    size_t buffers = trace->summary.counts[RIG_EVENT_ALLOC];
    g_autofree uint32_t *uppers = g_try_new0(uint32_t, buffers + 1);
    g_autofree uint32_t *by_slot = g_try_new0(uint32_t, trace->summary.slots + 1);
    if (!uppers || !by_slot)
        return rig_no_memory(error);
    bool aligned = false;
    for (uint32_t i = 0, buffer = 0; i < trace->events.count; i++) {
        const rig_event *event = &trace->events.items[i];
        if (event->kind == RIG_EVENT_ALLOC) {
            uppers[by_slot[event->slot] = buffer++] = (uint32_t)trace->events.count;
            aligned |= trace->origins.items[event->origin].alignment_bytes > 1;
        } else if (rig_event_releases(event->kind)) {
            uppers[by_slot[event->slot]] = i;
        }
    }

    fprintf(stream, "id,lower,upper,size%s\n", aligned ? ",alignment" : "");
    for (uint32_t i = 0, buffer = 0; i < trace->events.count; i++) {
        const rig_event *event = &trace->events.items[i];
        rig_writing_progress(trace, i);
        if (event->kind != RIG_EVENT_ALLOC)
            continue;
        fprintf(stream, "%u,%u,%u,%" PRIu64, buffer, i, uppers[buffer], event->bytes);
        if (aligned)
            fprintf(stream, ",%u", MAX(1, trace->origins.items[event->origin].alignment_bytes));
        fputc('\n', stream);
        buffer++;
    }
    return true;
}

static bool recognises(const uint8_t *head, size_t length) {
    return rig_csv_recognises(&layout, head, length);
}

const rig_format rig_minimalloc_format = {
    .name = "minimalloc",
    .summary = "a MiniMalloc problem: buffers with lifetimes",
    .noun = "a MiniMalloc problem",
    .recognises = recognises,
    .read = read_problem,
    .write = write_problem,
    .ending = ".minimalloc.csv",
    .one_device = true,
};
