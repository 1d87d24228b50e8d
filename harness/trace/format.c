#include "trace/format.h"

/* One row for each format. ROW(x) names the table rig_x_format. */
#define FORMATS(ROW) ROW(snapshot)

#define DECLARE(name) extern const rig_format rig_##name##_format __attribute__((weak));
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
    if (length)
        rig_bad_input(error, "it is not a trace in a known format (%s)", names->str);
    else
        rig_bad_input(error, "the file is empty");
    return NULL;
}

GPtrArray *rig_read_input(rig_input *input, GError **error) {
    const rig_format *format = recognise(input, error);
    g_autoptr(GPtrArray) traces = rig_trace_list_new();
    if (!format || !format->read(input, traces, error))
        return NULL;
    for (unsigned i = 0; i < traces->len; i++)
        ((rig_trace *)traces->pdata[i])->format = format->name;
    return g_steal_pointer(&traces);
}

GPtrArray *rig_read_file(const char *path, GError **error) {
    g_auto(rig_input) input = {0};
    GPtrArray *traces = rig_input_open(&input, path, error) ? rig_read_input(&input, error) : NULL;
    if (!traces) {
        g_prefix_error(error, "%s: ", path);
        return NULL;
    }
    for (unsigned i = 0; i < traces->len; i++) {
        rig_trace *trace = traces->pdata[i];
        g_free(trace->label);
        trace->label = rig_label_of_path(path);
    }
    return traces;
}

char *rig_label_of_path(const char *path) {
    static const char *const endings[] = {".gz", ".pickle", ".pkl", ".json", ".csv", ".rig"};
    g_autofree char *name = g_path_get_basename(path);
    for (size_t i = 0; i < G_N_ELEMENTS(endings); i++) {
        size_t length = strlen(name);
        size_t ending = strlen(endings[i]);
        if (length > ending && g_ascii_strcasecmp(name + length - ending, endings[i]) == 0)
            name[length - ending] = '\0';
    }
    return g_utf8_make_valid(name, -1);
}
