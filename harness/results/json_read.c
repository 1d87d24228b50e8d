#include "results/json_read.h"

#include "base/unpack.h"
#include "trace/content.h"

#include <errno.h>
#include <math.h>

enum {
    MAX_FILE_BYTES = 256 << 20,
    MAX_VALUES = 1 << 22,
    MAX_KEYS = 1024, /* Of one object: a look-up walks them all, and may be made for each row. */
    VALUE_BYTES = sizeof(cJSON) + 48, /* With its key, and what malloc adds. */
    STEP_BYTES = 1 << 20,
};

/* Brings the whole input into its window, unless its values would take too much memory. Each of
 * them follows a comma or a bracket. Those within strings count too, which errs on the safe side.
 */
static bool load(rig_input *input, GError **error) {
    size_t values = 0;
    for (size_t counted = 0; counted < rig_input_available(input);) {
        for (; counted < rig_input_available(input); counted++)
            values += input->at[counted] == ',' || (input->at[counted] | ' ') == '{';
        if (counted >= MAX_FILE_BYTES)
            return rig_bad_input(error, "it is too large: the limit for this JSON is %d MiB",
                                 MAX_FILE_BYTES >> 20);
        if (values > MAX_VALUES)
            return rig_bad_input(error, "it is too large: the limit for this JSON is %d values",
                                 MAX_VALUES);
        if (!rig_input_allows(input, 2 * counted + values * VALUE_BYTES, error) ||
            !rig_input_fill(input, counted + STEP_BYTES, error))
            return false;
    }
    return true;
}

static bool check_keys(const cJSON *value, GError **error) {
    if (cJSON_IsObject(value) && cJSON_GetArraySize(value) > MAX_KEYS)
        return rig_bad_input(error, "an object has more than %d keys", MAX_KEYS);
    for (const cJSON *item = value->child; item; item = item->next) {
        if (item->child && !check_keys(item, error))
            return false;
    }
    return true;
}

static const char *skip_space(const char *at, const char *end) {
    while (at < end && g_ascii_isspace(*at))
        at++;
    return at;
}

static bool parse_values(const char *text, const char *end, cJSON *values, GError **error) {
    const char *at = skip_space(text, end);
    if (at == end)
        return rig_bad_input(error, "it is empty");
    for (; at < end; at = skip_space(at, end)) {
        errno = 0;
        /* Only documents can be joined: other values were not counted. */
        cJSON *value = !values->child || *at == '{' || *at == '\xef'
                           ? cJSON_ParseWithLengthOpts(at, (size_t)(end - at), &at, false)
                           : NULL;
        if (cJSON_AddItemToArray(values, value))
            continue;
        if (errno == ENOMEM)
            return rig_no_memory(error);
        size_t line = 1;
        for (; text < at; text++)
            line += *text == '\n';
        return rig_bad_input(error, "line %zu: this is not valid JSON, or it is cut short", line);
    }
    return check_keys(values, error);
}

cJSON *rig_json_parse_values(rig_input *input, const char *wanted, GError **error) {
    rig_content content = rig_identify(input->at, rig_input_available(input));
    bool may_be_json = content.kind == RIG_CONTENT_RESULTS || content.kind == RIG_CONTENT_JSON ||
                       content.kind == RIG_CONTENT_UNKNOWN || rig_input_available(input) == 0;
    g_autoptr(cJSON) values = cJSON_CreateArray();
    return (may_be_json || rig_refuse_content(&content, wanted, error)) && load(input, error) &&
                   parse_values((const char *)input->at, (const char *)input->end, values, error)
               ? g_steal_pointer(&values)
               : NULL;
}

static bool take_values(const rig_unpacked *file, void *context, GError **error) {
    cJSON **values = context;
    if (*values)
        return rig_bad_input(error, "only one file is wanted, and this is a second");
    *values = rig_json_parse_values(file->input, "the JSON that is wanted here", error);
    return *values;
}

cJSON *rig_json_read_values(const char *path, GError **error) {
    g_autoptr(cJSON) values = NULL;
    return rig_unpack_path(path, take_values, &values, error) &&
                   (values || rig_bad_input(error, "%s: it holds no file", path))
               ? g_steal_pointer(&values)
               : NULL;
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
