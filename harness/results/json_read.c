#include "results/json_read.h"

#include "base/input.h"

#include <math.h>

#define MAX_FILE_BYTES (256 * RIG_MIB)

static const char *skip_space(const char *at, const char *end) {
    while (at < end && g_ascii_isspace(*at))
        at++;
    return at;
}

static cJSON *parse_values(const char *text, const char *end, GError **error) {
    g_autoptr(cJSON) values = cJSON_CreateArray();
    const char *at = skip_space(text, end);
    if (at == end) {
        rig_bad_input(error, "it is empty");
        return NULL;
    }
    for (; at < end; at = skip_space(at, end)) {
        if (cJSON_AddItemToArray(values,
                                 cJSON_ParseWithLengthOpts(at, (size_t)(end - at), &at, false)))
            continue;
        size_t line = 1;
        for (; text < at; text++)
            line += *text == '\n';
        rig_bad_input(error, "line %zu: this is not valid JSON, or it is cut short", line);
        return NULL;
    }
    return g_steal_pointer(&values);
}

static cJSON *read_values(const char *path, GError **error) {
    g_auto(rig_input) input = {0};
    if (!rig_input_open(&input, path, error))
        return NULL;
    size_t wanted = RIG_MIB / 32;
    do {
        wanted *= 2;
        if (!rig_input_fill(&input, wanted, error))
            return NULL;
    } while (rig_input_available(&input) >= wanted && wanted < MAX_FILE_BYTES);
    if (rig_input_available(&input) < wanted)
        return parse_values((const char *)input.at, (const char *)input.end, error);
    rig_bad_input(error, "it is not below the %d MiB that a JSON file of ours may have",
                  (int)(MAX_FILE_BYTES / RIG_MIB));
    return NULL;
}

cJSON *rig_json_read_values(const char *path, GError **error) {
    cJSON *values = read_values(path, error);
    if (!values)
        g_prefix_error(error, "%s: ", path);
    return values;
}

cJSON *rig_json_at(const cJSON *object, const char *keys) {
    size_t length = strcspn(keys, ".");
    for (cJSON *item = cJSON_IsObject(object) ? object->child : NULL; item; item = item->next) {
        if (strncmp(item->string, keys, length) != 0 || item->string[length])
            continue;
        if (keys[length])
            return rig_json_at(item, keys + length + 1);
        return cJSON_IsNull(item) ? NULL : item;
    }
    return NULL;
}

const char *rig_json_text_at(const cJSON *object, const char *keys) {
    return cJSON_GetStringValue(rig_json_at(object, keys));
}

double rig_json_number_at(const cJSON *object, const char *keys) {
    const cJSON *item = rig_json_at(object, keys);
    /* rig_json_add_count holds its digits as raw JSON. */
    double number =
        cJSON_IsRaw(item) ? g_ascii_strtod(item->valuestring, NULL) : cJSON_GetNumberValue(item);
    return isfinite(number) ? number : NAN;
}

void rig_json_move_items(cJSON *from, cJSON *to) {
    while (from->child)
        cJSON_AddItemToArray(to, cJSON_DetachItemViaPointer(from, from->child));
}
