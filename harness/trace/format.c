#include "trace/format.h"

#include "base/output.h"
#include "base/unpack.h"

#include <errno.h>
#include <unistd.h>
#include <zlib.h>

/* One row for each format. ROW(x) names the table rig_x_format. */
#define FORMATS(ROW) ROW(rig) ROW(snapshot) ROW(chrome) ROW(csv) ROW(rmm) ROW(minimalloc)

#define DECLARE(name) extern const rig_format rig_##name##_format;
#define ADDRESS(name) &rig_##name##_format,

FORMATS(DECLARE)

const rig_format *const rig_formats[] = {FORMATS(ADDRESS) NULL};

bool rig_lists_name(const char *names, const char *name, size_t length) {
    for (const char *at = names; *at; at += strspn(at, " ")) {
        size_t span = strcspn(at, " ");
        if (span == length && memcmp(at, name, length) == 0)
            return true;
        at += span;
    }
    return false;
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

/* Labels are not written, so only their devices would tell the traces of several files apart. */
static bool check_devices(const rig_trace *const *traces, size_t count, GError **error) {
    for (size_t i = 0; i < count; i++) {
        for (size_t earlier = 0; earlier < i; earlier++) {
            if (traces[earlier]->device == traces[i]->device &&
                g_strcmp0(traces[earlier]->label, traces[i]->label) != 0)
                return rig_bad_input(error, "%s and %s are both device %d; convert them one by one",
                                     traces[earlier]->label, traces[i]->label, traces[i]->device);
        }
    }
    return true;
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
    if (!check_devices(traces, count, error))
        return rig_failed_at(error, "%s: ", path);
    g_autofree char *stem = g_strdup(path);
    g_auto(rig_output) output = {0};
    return rig_output_open(&output, path, error) &&
           (cut_ending(stem, ".gz") ? write_compressed(&output, format, traces, count, error)
                                    : format->write(traces, count, output.stream, error)) &&
           rig_output_commit(&output, error);
}

char *rig_label_of_path(const char *path) {
    static const char *const endings[] = {".html", ".pt",   ".pth", ".pickle",
                                          ".pkl",  ".json", ".csv", ".rig"};
    g_autofree char *name = g_path_get_basename(g_str_equal(path, "-") ? "stdin" : path);
    name[rig_unpacked_name_length(name)] = '\0';
    for (size_t i = 0; i < G_N_ELEMENTS(endings); i++)
        cut_ending(name, endings[i]);
    return g_utf8_make_valid(name, -1);
}
