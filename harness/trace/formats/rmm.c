/* The allocation log of RMM's logging_resource_adaptor, in its present and its older layout. */
#include "trace/format.h"
#include "trace/formats/csv_cells.h"
#include "trace/formats/devices.h"
#include "trace/formats/events.h"

#include <inttypes.h>

enum { ACTION, POINTER, SIZE, THREAD, TIME, STREAM, DEVICE };

static const rig_csv_layout layout = {
    .names = {"action event_type", "pointer address", "size size_bytes", "thread thread_id tid",
              "time", "stream stream_id", RIG_CSV_DEVICE},
    .required = 3,
};

enum { LEGACY_STREAM = 1, PER_THREAD_STREAM = 2 };
enum { WHOLE, PART };

#define DAY_NS (24 * G_TIME_SPAN_HOUR * 1000)

typedef struct {
    rig_file_devices devices;
    int64_t days_ns, time_of_day_ns;
    bool has_main_thread;
    uint64_t main_thread; /* The first to use its own default stream. */
    uint64_t latest_stream;
    rig_map streams; /* Each one so far is WHOLE, and what is left of it without its last digits. */
    bool has_rows, has_stream_cells, ends_early;
} reader;

/* Reads HH:MM:SS.ffffff. No result depends on times, so one that a spreadsheet has mangled is left
 * unknown rather than refused. */
static int64_t read_time(reader *state, const char *text) {
    static const int64_t units_ns[] = {DAY_NS / 24, 60000000000, 1000000000};
    int64_t time_ns = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(units_ns); i++) {
        int64_t part = 0;
        const char *start = text;
        for (; g_ascii_isdigit(*text) && text - start < 2; text++)
            part = part * 10 + (*text - '0');
        if (text == start || (i < 2 && *text != ':'))
            return 0;
        time_ns += part * units_ns[i];
        text += *text != '\0';
    }
    for (int64_t unit_ns = 100000000; g_ascii_isdigit(*text); unit_ns /= 10)
        time_ns += (*text++ - '0') * unit_ns;
    if (time_ns < state->time_of_day_ns - DAY_NS / 2 && state->days_ns < INT64_MAX / 2)
        state->days_ns += DAY_NS;
    state->time_of_day_ns = time_ns;
    return state->days_ns + time_ns;
}

static uint64_t stream_name(reader *state, const rig_origin_names *names) {
    if (names->stream != PER_THREAD_STREAM)
        return names->stream == LEGACY_STREAM ? 0 : names->stream;
    if (!state->has_main_thread)
        state->main_thread = names->thread;
    state->has_main_thread = true;
    /* No real handle is odd. */
    return names->thread == state->main_thread ? 0 : names->thread << 8 | 3;
}

static bool allocate(rig_file_device *device, rig_entry *entry, GError **error) {
    if (!entry->address)
        entry->key = ~device->null_blocks++;
    return rig_builder_add(device->builder, RIG_EVENT_ALLOC, entry, error) &&
           (rig_map_put(&device->seen, entry->address, 0) || rig_no_memory(error));
}

static bool release(rig_file_device *device, rig_entry *entry, GError **error) {
    if (!entry->address && !device->null_blocks)
        return true;
    if (!entry->address)
        entry->key = ~--device->null_blocks;
    if (rig_builder_find(device->builder, entry->key))
        return rig_builder_add(device->builder, RIG_EVENT_FREE, entry, error);
    if (rig_map_get(&device->seen, entry->key) != RIG_ABSENT)
        return rig_bad_input(error, "a block is freed twice");
    rig_recording *recording = &rig_builder_trace(device->builder)->recording;
    recording->unmatched_frees++;
    recording->starts_late = true;
    return rig_map_put(&device->seen, entry->key, 0) || rig_no_memory(error);
}

static bool act(rig_file_device *device, const rig_csv_row *row, rig_entry *entry, GError **error) {
#define IS(word) (g_ascii_strcasecmp(row->cells[ACTION], word) == 0)
    bool done = false;
    if (IS("allocate") || IS("alloc"))
        done = rig_cell_require(row, SIZE, error) && allocate(device, entry, error);
    else if (IS("free") || IS("deallocate"))
        done = release(device, entry, error);
    else if (IS("allocate failure"))
        done = rig_builder_add(device->builder, RIG_EVENT_FAILED, entry, error);
    else if (IS("realloc"))
        done = (!rig_builder_find(device->builder, entry->key) || release(device, entry, error)) &&
               allocate(device, entry, error);
    else
        return rig_cell_refuse(row, ACTION, "is not allocate, free or allocate failure", error);
#undef IS
    return done || rig_failed_at(error, "pointer 0x%" PRIx64 ": ", entry->address);
}

static bool note_stream(reader *state, uint64_t stream, GError **error) {
    if (state->has_rows && stream == state->latest_stream)
        return true;
    state->has_rows = true;
    state->latest_stream = stream;
    bool noted = rig_map_put(&state->streams, stream, WHOLE);
    while (noted && stream && rig_map_get(&state->streams, stream >>= 4) == RIG_ABSENT)
        noted = rig_map_put(&state->streams, stream, PART);
    return noted || rig_no_memory(error);
}

/* RMM buffers its log, so a crash stops it at any byte. But an editor, too, may drop the last line
 * break: a row is cut only if it lacks cells, or the end of its stream, which comes last. */
static bool is_cut(const reader *state, const rig_csv_row *row) {
    uint64_t stream = 0;
    return row->is_open && state->has_rows &&
           (row->is_short || !rig_cell_hex(row, STREAM, &stream, NULL) ||
            (!*row->cells[STREAM] && state->has_stream_cells) ||
            rig_map_get(&state->streams, stream) == PART);
}

static bool read_row(const rig_csv_row *row, void *context, GError **error) {
    reader *state = context;
    state->ends_early = is_cut(state, row);
    if (state->ends_early)
        return true;
    state->has_stream_cells = *row->cells[STREAM];
    int number = 0;
    rig_origin_names names = {0};
    rig_entry entry = {.time_ns = read_time(state, row->cells[TIME])};
    rig_cell_name(row, THREAD, &names.thread);
    if (!rig_cell_require(row, POINTER, error) ||
        !rig_cell_hex(row, POINTER, &entry.address, error) ||
        !rig_cell_size(row, SIZE, &entry.bytes, error) ||
        !rig_cell_hex(row, STREAM, &names.stream, error) ||
        !note_stream(state, names.stream, error) || !rig_cell_device(row, DEVICE, &number, error))
        return false;
    entry.key = entry.address;
    names.stream = stream_name(state, &names);
    rig_file_device *device = rig_file_device_get(&state->devices, number, error);
    return device && rig_file_device_origin(device, &names, &entry.origin, error) &&
           act(device, row, &entry, error);
}

static bool read_log(rig_input *input, GPtrArray *traces, GError **error) {
    reader state = {rig_file_devices_start()};
    bool done = rig_csv_read(&layout, input, read_row, &state, error) &&
                rig_file_devices_finish(&state.devices, traces, error);
    for (unsigned i = 0; i < traces->len; i++) {
        rig_trace *trace = traces->pdata[i];
        trace->device_type = g_strdup("cuda");
        trace->recording.ends_early = state.ends_early;
        /* The log does not say which of RMM's resources served it, so this names no model. */
        trace->recording.allocator = g_strdup("rmm");
    }
    rig_file_devices_clear(&state.devices);
    rig_map_clear(&state.streams);
    return done;
}

/* RMM's Python API writes a log for each device, as in log.dev1.csv. */
static void read_name(const char *name, rig_trace *trace) {
    g_auto(GStrv) parts = g_strsplit(name, ".", -1);
    int device = 0;
    for (size_t i = 1; parts[i]; i++) {
        uint64_t number = 0;
        if (g_str_has_prefix(parts[i], "dev") &&
            g_ascii_string_to_unsigned(parts[i] + 3, 10, 0, G_MAXINT, &number, NULL))
            device = (int)number;
    }
    trace->device = trace->device ? trace->device : device;
}

/* Pointers name the blocks of a log, so no two live ones may share an address. */
static bool addresses_name_blocks(const rig_trace *trace, uint64_t *by_slot) {
    rig_map live = {0};
    const uint64_t *next = trace->recording.addresses.items;
    bool distinct = trace->recording.addresses.count > 0;
    for (size_t i = 0; distinct && i < trace->events.count; i++) {
        const rig_event *event = &trace->events.items[i];
        if (event->kind == RIG_EVENT_ALLOC) {
            uint64_t address = by_slot[event->slot] = *next++;
            distinct = address ? rig_map_get(&live, address) == RIG_ABSENT &&
                                     rig_map_put(&live, address, 0)
                               : event->bytes == 0;
        } else if (rig_event_releases(event->kind)) {
            rig_map_take(&live, by_slot[event->slot]);
        }
    }
    rig_map_clear(&live);
    return distinct;
}

static void write_row(FILE *stream, const rig_trace *trace, size_t index, uint32_t origin,
                      const char *action, uint64_t pointer) {
    /* RMM's own replay orders events by time. */
    uint64_t time_ns =
        trace->times_ns.count ? (uint64_t)trace->times_ns.items[index] : index * 1000;
    unsigned seconds = (unsigned)(time_ns % DAY_NS / 1000000000);
    const rig_origin_names *names = &trace->origin_names.items[origin];
    uint64_t handle = names->stream <= PER_THREAD_STREAM ? names->stream << 60 : names->stream;
    fprintf(stream, "%" PRIu64 ",%02u:%02u:%02u.%06u,%s,0x%" PRIx64 ",%" PRIu64 ",%#" PRIx64 "\n",
            names->thread, seconds / 3600, seconds / 60 % 60, seconds % 60,
            (unsigned)(time_ns / 1000 % 1000000), action, pointer, trace->events.items[index].bytes,
            handle);
}

/* A log has no late frees: such a block is freed when it completes, on its own stream. */
static bool write_log(const rig_trace *const *traces, G_GNUC_UNUSED size_t count, FILE *stream,
                      GError **error) {
    const rig_trace *trace = traces[0];
    g_autofree uint64_t *pointers = g_try_new0(uint64_t, trace->summary.slots + 1);
    g_autofree uint32_t *origins = g_try_new0(uint32_t, trace->summary.slots + 1);
    if (!pointers || !origins)
        return rig_no_memory(error);
    bool recorded = addresses_name_blocks(trace, pointers);
    /* With real threads, only the return tells this log from RMM's, which no output may replace. */
    bool real_threads = false;
    for (size_t i = 0; i < trace->origin_names.count; i++)
        real_threads |= trace->origin_names.items[i].thread != 0;
    fprintf(stream, "Thread,Time,Action,Pointer,Size,Stream%s\n", real_threads ? "\r" : "");
    for (size_t i = 0, allocation = 0; i < trace->events.count; i++) {
        const rig_event *event = &trace->events.items[i];
        uint64_t *pointer = &pointers[event->slot];
        if (event->kind == RIG_EVENT_ALLOC) {
            *pointer = recorded ? trace->recording.addresses.items[allocation++]
                                : (event->slot + UINT64_C(1)) << 32;
            write_row(stream, trace, i, origins[event->slot] = event->origin, "allocate", *pointer);
        } else if (rig_event_releases(event->kind)) {
            uint32_t origin = event->kind == RIG_EVENT_FREE ? event->origin : origins[event->slot];
            write_row(stream, trace, i, origin, "free", *pointer);
        } else if (event->kind == RIG_EVENT_FAILED) {
            write_row(stream, trace, i, event->origin, "allocate failure", 0);
        }
        rig_writing_progress(trace, i);
    }
    return true;
}

static bool recognises(const uint8_t *head, size_t length) {
    return rig_csv_recognises(&layout, head, length);
}

const rig_format rig_rmm_format = {
    .name = "rmm",
    .summary = "RMM's allocation log, with threads and streams",
    .noun = "an RMM log",
    .recognises = recognises,
    .read = read_log,
    .read_name = read_name,
    .write = write_log,
    .ending = ".rmm.csv",
    .one_device = true,
};
