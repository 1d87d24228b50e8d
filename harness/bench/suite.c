#include "bench/suite.h"

#include "base/install.h"
#include "base/text.h"
#include "bench/runner.h"
#include "catalogue/catalogue.h"
#include "replay/plugin.h"
#include "results/json_read.h"

#include <glob.h>

typedef bool item_reader(rig_suite *suite, const cJSON *item, void *context, GError **error);

static void clear_target(void *target) {
    g_ptr_array_unref(((rig_suite_target *)target)->allocators);
}

rig_suite *rig_suite_new(void) {
    rig_suite *suite = g_new0(rig_suite, 1);
    suite->traces = g_array_new(false, false, sizeof(rig_suite_trace));
    suite->targets = g_array_new(false, false, sizeof(rig_suite_target));
    g_array_set_clear_func(suite->targets, clear_target);
    suite->allocators = g_ptr_array_new();
    suite->flags = g_ptr_array_new();
    suite->texts = g_string_chunk_new(1024);
    return suite;
}

void rig_suite_free(rig_suite *suite) {
    g_free(suite->path);
    g_array_unref(suite->traces);
    g_array_unref(suite->targets);
    g_ptr_array_unref(suite->allocators);
    g_ptr_array_unref(suite->flags);
    cJSON_Delete(suite->thresholds);
    g_string_chunk_free(suite->texts);
    g_free(suite);
}

static char *keep(rig_suite *suite, const char *text) {
    return text ? g_string_chunk_insert(suite->texts, text) : NULL;
}

rig_suite_trace *rig_suite_add_trace(rig_suite *suite, const char *argument, const char *label) {
    rig_suite_trace trace = {keep(suite, argument), keep(suite, label), RIG_UNKNOWN};
    g_array_append_val(suite->traces, trace);
    return &g_array_index(suite->traces, rig_suite_trace, suite->traces->len - 1);
}

rig_suite_target *rig_suite_add_target(rig_suite *suite, const char *text) {
    rig_suite_target target = {keep(suite, text), .allocators = g_ptr_array_new()};
    g_array_append_val(suite->targets, target);
    return &g_array_index(suite->targets, rig_suite_target, suite->targets->len - 1);
}

typedef struct {
    const char *name;
    int types; /* cJSON's type bits. */
    const char *wanted;
} key_rule;

/* `rules` ends with a row whose name is NULL. */
static bool check_keys(const cJSON *object, const key_rule *rules, GError **error) {
    for (const cJSON *item = object->child; item; item = item->next) {
        g_autoptr(GPtrArray) names = g_ptr_array_new();
        const key_rule *rule = rules;
        for (; rule->name && strcmp(rule->name, item->string) != 0; rule++)
            g_ptr_array_add(names, (char *)rule->name);
        if (!rule->name) {
            rig_unknown_name("key", item->string, names, error);
            return false;
        }
        if (!(item->type & rule->types))
            return rig_bad_input(error, "\"%s\" must be %s", rule->name, rule->wanted);
    }
    return true;
}

/* An entry is its name alone, or an object whose first rule is that name. Returns the name. */
static const char *entry_name(const cJSON *entry, const key_rule *rules, GError **error) {
    if (cJSON_IsObject(entry) && !check_keys(entry, rules, error))
        return NULL;
    const char *name =
        cJSON_IsString(entry) ? entry->valuestring : rig_json_text_at(entry, rules->name);
    if (!name)
        rig_bad_input(error, "give a string, or an object with \"%s\"", rules->name);
    return name;
}

static bool read_list(rig_suite *suite, const cJSON *object, const char *key, item_reader *read,
                      void *context, GError **error) {
    size_t number = 1;
    for (const cJSON *item = cJSON_GetArrayItem(rig_json_at(object, key), 0); item;
         item = item->next, number++) {
        if (!read(suite, item, context, error))
            return rig_failed_at(error, "%s, item %zu: ", key, number);
    }
    return true;
}

/* A number as it would be typed, or a string as it is. NULL for NULL. */
static const char *keep_scalar(rig_suite *suite, const cJSON *item) {
    g_autofree char *digits = cJSON_IsNumber(item) ? cJSON_PrintUnformatted(item) : NULL;
    return keep(suite, digits ? digits : cJSON_GetStringValue(item));
}

static char *beside_suite(const rig_suite *suite, const char *path) {
    g_autofree char *folder = g_path_get_dirname(suite->path);
    return g_path_is_absolute(path) ? g_strdup(path) : g_build_filename(folder, path, NULL);
}

static void add_recordings(rig_suite *suite) {
    g_autoptr(GPtrArray) entries = rig_catalogue_new();
    for (unsigned i = 0; i < entries->len; i++) {
        const rig_catalogue_entry *entry = entries->pdata[i];
        if (entry->path)
            rig_suite_add_trace(suite, entry->path, entry->name);
    }
}

/* `name` is a file beside the suite, a wildcard for such files, or else in the catalogue. */
static bool add_traces(rig_suite *suite, const char *name, const char *label, GError **error) {
    g_autofree char *path = beside_suite(suite, name);
    bool is_file = g_file_test(path, G_FILE_TEST_IS_REGULAR);
    if (is_file || !strpbrk(name, "*?")) {
        rig_suite_add_trace(suite, is_file ? path : name, label);
        return true;
    }
    glob_t matches = {0};
    bool matched = glob(path, 0, NULL, &matches) == 0;
    for (size_t i = 0; matched && i < matches.gl_pathc; i++)
        rig_suite_add_trace(suite, matches.gl_pathv[i], label);
    globfree(&matches);
    return matched || rig_bad_input(error, "no file matches %s", path);
}

static bool read_trace(rig_suite *suite, const cJSON *entry, void *unused, GError **error) {
    (void)unused;
    static const key_rule rules[] = {
        {"trace", cJSON_String, "a string"},
        {"label", cJSON_String, "a string"},
        {"limit", cJSON_String | cJSON_Number, "a size, such as \"24GiB\""},
        {0},
    };
    const char *name = entry_name(entry, rules, error);
    const char *limit = keep_scalar(suite, rig_json_at(entry, "limit"));
    uint64_t limit_bytes = RIG_UNKNOWN;
    if (!name || (limit && !rig_parse_limit(limit, &limit_bytes, error)))
        return false;
    unsigned first = suite->traces->len;
    if (strcmp(name, "recordings") == 0)
        add_recordings(suite);
    else if (!add_traces(suite, name, rig_json_text_at(entry, "label"), error))
        return false;
    for (unsigned i = first; i < suite->traces->len; i++)
        g_array_index(suite->traces, rig_suite_trace, i).limit_bytes = limit_bytes;
    return true;
}

static bool read_allocator(rig_suite *suite, const cJSON *item, void *list, GError **error) {
    const char *text = cJSON_GetStringValue(item);
    if (!text)
        return rig_bad_input(error, "give a string, such as \"torch\"");
    g_autofree char *name = g_strndup(text, strcspn(text, ","));
    bool is_path = rig_is_plugin_path(name);
    g_autofree char *path = is_path ? beside_suite(suite, text) : NULL;
    g_ptr_array_add(list, keep(suite, path ? path : text));
    return true;
}

static bool read_target(rig_suite *suite, const cJSON *entry, void *unused, GError **error) {
    (void)unused;
    static const key_rule rules[] = {
        {"target", cJSON_String, "a string"},
        {"optional", cJSON_True | cJSON_False, "true or false"},
        {"allocators", cJSON_Array, "a list"},
        {0},
    };
    const char *name = entry_name(entry, rules, error);
    if (!name)
        return false;
    rig_suite_target *target = rig_suite_add_target(suite, name);
    target->optional = cJSON_IsTrue(rig_json_at(entry, "optional"));
    return read_list(suite, entry, "allocators", read_allocator, target->allocators, error);
}

static void read_flag(rig_suite *suite, const cJSON *root, const char *name) {
    const char *value = keep_scalar(suite, rig_json_at(root, name));
    g_autofree char *flag = g_strconcat(RIG_RUNNER_FLAG_PREFIX, name, "=", value, NULL);
    if (value)
        g_ptr_array_add(suite->flags, keep(suite, flag));
}

static bool read_root(rig_suite *suite, cJSON *root, GError **error) {
    static const key_rule rules[] = {
        {"description", cJSON_String, "a string"},
        {"traces", cJSON_Array, "a list"},
        {"allocators", cJSON_Array, "a list"},
        {"targets", cJSON_Array, "a list"},
        {"thresholds", cJSON_Object, "an object"},
        {"threads", cJSON_Number | cJSON_String, "a number, or a string such as \"1,2,6\""},
        {"repetitions", cJSON_Number, "a number"},
        {"min_time", cJSON_Number | cJSON_String, "a number of seconds"},
        {0},
    };
    if (!cJSON_IsObject(root) || root->next)
        return rig_bad_input(error, "a suite is one JSON object");
    if (!check_keys(root, rules, error))
        return false;
    read_flag(suite, root, "repetitions");
    read_flag(suite, root, "min_time");
    suite->threads = keep_scalar(suite, rig_json_at(root, "threads"));
    suite->thresholds = cJSON_DetachItemFromObject(root, "thresholds");
    return read_list(suite, root, "traces", read_trace, NULL, error) &&
           read_list(suite, root, "allocators", read_allocator, suite->allocators, error) &&
           read_list(suite, root, "targets", read_target, NULL, error);
}

static char *find_suite(const char *name) {
    bool is_file = g_file_test(name, G_FILE_TEST_EXISTS) && !g_file_test(name, G_FILE_TEST_IS_DIR);
    g_autofree char *relative = g_strdup_printf("workloads/suites/%s.json", name);
    g_autofree char *bundled = rig_data_path(relative);
    return g_strdup(!is_file && g_file_test(bundled, G_FILE_TEST_EXISTS) ? bundled : name);
}

rig_suite *rig_suite_read(const char *name, GError **error) {
    g_autoptr(rig_suite) suite = rig_suite_new();
    suite->path = find_suite(name);
    if (!g_file_test(suite->path, G_FILE_TEST_EXISTS)) {
        rig_bad_input(error, "%s: No such file; the bundled suites are quick, full and native",
                      name);
        return NULL;
    }
    g_autoptr(cJSON) values = rig_json_read_values(suite->path, error);
    if (!values || !(read_root(suite, values->child, error) || rig_failed_at(error, "%s: ", name)))
        return NULL;
    return g_steal_pointer(&suite);
}
