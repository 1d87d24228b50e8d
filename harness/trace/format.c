#include "trace/format.h"

#include "base/output.h"

#include <errno.h>
#include <unistd.h>
#include <zlib.h>

/* One row for each format. ROW(x) names the table rig_x_format. */
#define FORMATS(ROW) ROW(rig) ROW(snapshot) ROW(chrome) ROW(csv) ROW(rmm) ROW(minimalloc)

#define DECLARE(name) extern const rig_format rig_##name##_format;
#define ADDRESS(name) &rig_##name##_format,

FORMATS(DECLARE)

const rig_format *const rig_formats[] = {FORMATS(ADDRESS) NULL};

enum { HEAD_BYTES = 64 << 10 };

static const rig_format *recognise(rig_input *input, GError **error) {
    if (!rig_input_fill(input, HEAD_BYTES, error))
        return NULL;
    size_t length = MIN(rig_input_available(input), HEAD_BYTES);
    g_autoptr(GString) names = g_string_new(NULL);
    for (const rig_format *const *format = rig_formats; *format; format++) {
        if (length && (*format)->recognises(input->at, length))
            return *format;
        g_string_append_printf(names, "%s%s", names->len ? ", " : "", (*format)->name);
    }
    if (length == 0)
        rig_bad_input(error, "the file is empty");
    else if (length >= 2 &&
             (!memcmp(input->at, "\xff\xfe", 2) || !memcmp(input->at, "\xfe\xff", 2)))
        rig_bad_input(error, "it is UTF-16 text; save it as UTF-8");
    else
        rig_bad_input(error,
                      "it is not a trace in a known format (%s). A plain CSV needs a header with "
                      "the columns op, id and bytes",
                      names->str);
    return NULL;
}

static GPtrArray *read_as(const rig_format *format, rig_input *input, GError **error) {
    g_autoptr(GPtrArray) traces = rig_trace_list_new();
    if (!format->read(input, traces, error))
        return NULL;
    for (unsigned i = 0; i < traces->len; i++)
        ((rig_trace *)traces->pdata[i])->format = format->name;
    return g_steal_pointer(&traces);
}

GPtrArray *rig_read_input(rig_input *input, GError **error) {
    const rig_format *format = recognise(input, error);
    return format ? read_as(format, input, error) : NULL;
}

GPtrArray *rig_read_file(const char *path, GError **error) {
    g_auto(rig_input) input = {0};
    const rig_format *format =
        rig_input_open(&input, path, error) ? recognise(&input, error) : NULL;
    GPtrArray *traces = format ? read_as(format, &input, error) : NULL;
    if (!traces) {
        g_prefix_error(error, "%s: ", path);
        return NULL;
    }
    for (unsigned i = 0; i < traces->len; i++) {
        rig_trace *trace = traces->pdata[i];
        g_free(trace->label);
        trace->label = rig_label_of_path(path);
    }
    if (format->read_name && traces->len == 1) {
        g_autofree char *name = g_path_get_basename(path);
        format->read_name(name, traces->pdata[0]);
    }
    return traces;
}

/* Cuts the ending off, whatever its case, if the name has it and more. */
static bool cut_ending(char *name, const char *ending) {
    size_t length = strlen(name);
    size_t ending_length = strlen(ending);
    if (length <= ending_length || g_ascii_strcasecmp(name + length - ending_length, ending) != 0)
        return false;
    name[length - ending_length] = '\0';
    return true;
}

static bool asks_for(const char *path, const rig_format *format) {
    g_autofree char *stem = g_strdup(path);
    cut_ending(stem, ".gz");
    return cut_ending(stem, format->ending);
}

const rig_format *rig_output_format(const char *name, const char *path, GError **error) {
    const rig_format *found = NULL; /* The last, so that .rmm.csv wins over .csv. */
    g_autoptr(GString) names = g_string_new(NULL);
    for (const rig_format *const *format = rig_formats; *format; format++) {
        if (!(*format)->write)
            continue;
        if (name ? g_ascii_strcasecmp(name, (*format)->name) == 0 : asks_for(path, *format))
            found = *format;
        g_string_append_printf(names, "%s%s", names->len ? ", " : "",
                               name ? (*format)->name : (*format)->ending);
    }
    if (!found && name)
        rig_bad_input(error, "cannot write the format '%s', only %s", name, names->str);
    else if (!found)
        rig_bad_input(error, "%s: the name does not say which format to write (%s)", path,
                      names->str);
    return found;
}

static ssize_t write_gzip(void *file, const char *data, size_t length) {
    return (ssize_t)gzfwrite(data, 1, length, file);
}

static int close_gzip(void *file) {
    return gzclose(file) == Z_OK ? 0 : EOF;
}

static bool write_compressed(const rig_output *output, const rig_format *format,
                             const rig_trace *const *traces, size_t count, GError **error) {
    gzFile file = gzdopen(dup(fileno(output->stream)), "wb");
    cookie_io_functions_t functions = {.write = write_gzip, .close = close_gzip};
    FILE *stream = file ? fopencookie(file, "w", functions) : NULL;
    if (!stream)
        return rig_no_memory(error);
    bool done = format->write(traces, count, stream, error);
    bool written = !ferror(stream);
    written &= fclose(stream) == 0;
    return done && (written || rig_bad_environment(error, "%s: cannot write it: %s", output->path,
                                                   g_strerror(errno)));
}

bool rig_write_file(const char *path, const rig_format *format, const rig_trace *const *traces,
                    size_t count, GError **error) {
    format = format ? format : rig_output_format(NULL, path, error);
    if (!format)
        return false;
    if (count > (format->one_device ? 1 : RIG_MAX_DEVICES))
        return rig_bad_input(error,
                             "%s: the %s format cannot hold %zu devices; choose one with --device",
                             path, format->name, count);
    g_autofree char *stem = g_strdup(path);
    g_auto(rig_output) output = {0};
    return rig_output_open(&output, path, error) &&
           (cut_ending(stem, ".gz") ? write_compressed(&output, format, traces, count, error)
                                    : format->write(traces, count, output.stream, error)) &&
           rig_output_commit(&output, error);
}

char *rig_label_of_path(const char *path) {
    static const char *const endings[] = {".gz", ".pickle", ".pkl", ".json", ".csv", ".rig"};
    g_autofree char *name = g_path_get_basename(path);
    for (size_t i = 0; i < G_N_ELEMENTS(endings); i++)
        cut_ending(name, endings[i]);
    return g_utf8_make_valid(name, -1);
}
