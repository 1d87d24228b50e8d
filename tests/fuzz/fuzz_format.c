/* Feeds any bytes to the reader FUZZED_FORMAT. It must refuse them with a reason, or give traces
 * that survive every writer, a window and anonymizing. */
#include "trace/anonymize.h"
#include "trace/format.h"
#include "trace/formats/packing.h"
#include "trace/window.h"

extern const rig_format FUZZED_FORMAT;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length);

typedef struct {
    char *data;
    size_t length;
} file_image;

static GPtrArray *read_as(const rig_format *format, const void *data, size_t length) {
    g_auto(rig_input) input = {0};
    rig_input_wrap(&input, data, length);
    g_autoptr(GPtrArray) traces = rig_trace_list_new();
    g_autoptr(GError) error = NULL;
    if (length == 0 || !format->recognises(data, length))
        return NULL;
    bool done = format->read(&input, traces, &error);
    g_assert(done ? !error && traces->len > 0 : error != NULL);
    return done ? g_steal_pointer(&traces) : NULL;
}

static void check_writer(const rig_format *format, const GPtrArray *traces) {
    file_image file = {0};
    FILE *stream = open_memstream(&file.data, &file.length);
    bool written = format->write((const rig_trace *const *)traces->pdata,
                                 format->one_device ? 1 : traces->len, stream, NULL);
    fclose(stream);
    g_autoptr(GPtrArray) again = written ? read_as(format, file.data, file.length) : NULL;
    free(file.data);
    if (!written || format->one_device)
        return;
    g_assert(again && again->len == traces->len);
    for (unsigned i = 0; i < traces->len; i++) {
        const rig_trace *before = traces->pdata[i];
        const rig_trace *after = again->pdata[i];
        g_assert(before->device == after->device);
        g_assert(before->summary.peak_live_bytes == after->summary.peak_live_bytes);
        /* Only a made-up .rig file can list inherited blocks out of address order. */
        g_assert(before->summary.hash == after->summary.hash ||
                 (&FUZZED_FORMAT == &rig_rig_format && format != &rig_rig_format));
    }
}

static void check_window(const rig_trace *trace) {
    rig_window events;
    if (rig_window_of_events(trace, (rig_window){trace->events.count / 2, UINT64_MAX}, &events,
                             NULL))
        rig_trace_free(rig_trace_window(trace, events, NULL, NULL));
}

/* No mutation would get past a checksum, so what lacks the magic is taken as a file's contents. */
static file_image add_checksums(const uint8_t *data, size_t length) {
    file_image file = {0};
    FILE *stream = open_memstream(&file.data, &file.length);
    static rig_packer packer;
    rig_pack_start(&packer, stream);
    rig_pack_bytes(&packer, data, length);
    rig_pack_finish(&packer);
    fclose(stream);
    return file;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length) {
    bool bare = &FUZZED_FORMAT == &rig_rig_format && !rig_rig_format.recognises(data, length);
    file_image file = bare ? add_checksums(data, length) : (file_image){0};
    g_autoptr(GPtrArray) traces = bare ? read_as(&FUZZED_FORMAT, file.data, file.length)
                                       : read_as(&FUZZED_FORMAT, data, length);
    free(file.data);
    if (!traces)
        return 0;
    for (const rig_format *const *format = rig_formats; *format; format++) {
        if ((*format)->write)
            check_writer(*format, traces);
    }
    check_window(traces->pdata[0]);
    g_assert(rig_anonymize(traces, NULL));
    return 0;
}
