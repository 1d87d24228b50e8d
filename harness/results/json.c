#include "results/json.h"

#include "base/output.h"

#include <inttypes.h>
#include <math.h>
#include <sys/utsname.h>

static char *processor_name(void) {
    g_autofree char *text = NULL;
    const char *line =
        g_file_get_contents("/proc/cpuinfo", &text, NULL, NULL) ? strstr(text, "model name") : NULL;
    const char *value = line ? strchr(line, ':') : NULL;
    return value ? g_strstrip(g_strndup(value + 1, strcspn(value + 1, "\n"))) : NULL;
}

/* Describes the machine without naming it, since results get published. */
static void add_host(cJSON *context) {
    cJSON *host = cJSON_AddObjectToObject(context, "host");
    struct utsname system = {0};
    uname(&system);
    g_autofree char *processor = processor_name();
    rig_json_add_text(host, "system", system.sysname);
    rig_json_add_text(host, "architecture", system.machine);
    rig_json_add_text(host, "processor", processor);
    rig_json_add_count(host, "cores", g_get_num_processors());
}

cJSON *rig_document_new(const char *command, const char *target, uint64_t seed) {
    cJSON *document = cJSON_CreateObject();
    cJSON_AddNumberToObject(document, "schema", RIG_SCHEMA_VERSION);
    cJSON *context = cJSON_AddObjectToObject(document, "context");
    rig_json_add_text(context, "version", ALLOCRIG_VERSION);
    rig_json_add_text(context, "command", command);
    add_host(context);
    rig_json_add_text(context, "target", target);
    g_autofree char *seed_text = g_strdup_printf("%" PRIu64, seed);
    rig_json_add_text(context, "seed", seed_text);
    cJSON_AddArrayToObject(document, "results");
    return document;
}

cJSON *rig_document_add_row(cJSON *document, const rig_trace *trace) {
    cJSON *row = cJSON_CreateObject();
    cJSON_AddItemToArray(cJSON_GetObjectItem(document, "results"), row);
    if (trace) {
        rig_json_add_text(row, "trace", trace->label);
        cJSON_AddNumberToObject(row, "device", trace->device);
    }
    return row;
}

bool rig_json_write(const cJSON *json, const char *path, GError **error) {
    g_autofree char *text = cJSON_Print(json);
    if (!text)
        return rig_no_memory(error);
    g_autofree char *line = g_strconcat(text, "\n", NULL);
    return rig_output_write_text(path, line, error);
}

void rig_json_add_count(cJSON *object, const char *key, uint64_t count) {
    char digits[24];
    g_snprintf(digits, sizeof digits, "%" PRIu64, count);
    if (count == RIG_UNKNOWN)
        cJSON_AddNullToObject(object, key);
    else
        cJSON_AddRawToObject(object, key, digits);
}

void rig_json_add_real(cJSON *object, const char *key, double number) {
    if (isfinite(number))
        cJSON_AddNumberToObject(object, key, number);
    else
        cJSON_AddNullToObject(object, key);
}

void rig_json_add_text(cJSON *object, const char *key, const char *text) {
    g_autofree char *valid = text ? g_utf8_make_valid(text, -1) : NULL;
    if (valid)
        cJSON_AddStringToObject(object, key, valid);
    else
        cJSON_AddNullToObject(object, key);
}

void rig_json_add_hex(cJSON *object, const char *key, uint64_t number) {
    char digits[24];
    g_snprintf(digits, sizeof digits, "0x%" PRIx64, number);
    rig_json_add_text(object, key, number == RIG_UNKNOWN ? NULL : digits);
}

cJSON *rig_json_frame(const rig_frame *frame) {
    cJSON *object = cJSON_CreateObject();
    rig_json_add_text(object, "file", frame->file);
    rig_json_add_count(object, "line", frame->line);
    rig_json_add_text(object, "function", frame->function);
    return object;
}

void rig_json_add_stack(cJSON *object, const char *key, const rig_trace *trace, size_t event) {
    cJSON *array = cJSON_AddArrayToObject(object, key);
    size_t depth = 0;
    const uint32_t *frames = rig_stacks_get(trace->stacks, rig_trace_stack(trace, event), &depth);
    for (size_t i = 0; i < depth; i++) {
        rig_frame frame = rig_stacks_frame(trace->stacks, frames[i]);
        cJSON_AddItemToArray(array, rig_json_frame(&frame));
    }
}
