#include "results/results.h"

#include "base/array.h"
#include "base/unpack.h"
#include "trace/content.h"

#include <math.h>

static bool is_whole(double number, double low, double high) {
    return number >= low && number <= high && number == floor(number);
}

/* Both are 0 for a document that is not a shard. */
static int shard_index(const cJSON *document) {
    return (int)fmax(rig_json_number_at(document, "context.shard.index"), 0);
}

static int shard_count(const cJSON *document) {
    return (int)fmax(rig_json_number_at(document, "context.shard.count"), 0);
}

/* A host is compared, and may be copied, for each row. */
static bool check_host(const cJSON *host, GError **error) {
    enum { MAX_HOST_BYTES = 1024 };
    size_t bytes = cJSON_IsString(host) ? strlen(host->valuestring) : 0;
    for (const cJSON *item = host ? host->child : NULL; item; item = item->next) {
        bytes += item->child ? MAX_HOST_BYTES : sizeof *item;
        bytes += item->string ? strlen(item->string) : 0;
        bytes += cJSON_IsString(item) ? strlen(item->valuestring) : 0;
    }
    return bytes < MAX_HOST_BYTES ||
           rig_bad_input(error, "\"host\" is more than a few names and numbers");
}

static bool check_row(const cJSON *row, GError **error) {
    if (!check_host(rig_json_at(row, "host"), error))
        return false;
    static const char *const names[] = {"trace", "allocator", "target"};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        if (!rig_json_text_at(row, names[i]))
            return rig_bad_input(error, "\"%s\" is missing, or is not a string", names[i]);
    }
    return is_whole(rig_json_number_at(row, "device"), G_MININT, G_MAXINT) ||
           rig_bad_input(error, "\"device\" is missing, or is not a whole number");
}

static bool check_document(const cJSON *document, GError **error) {
    double schema = rig_json_number_at(document, "schema");
    const cJSON *rows = rig_json_at(document, "results");
    if (isnan(schema) || !cJSON_IsArray(rows) || !cJSON_IsObject(rig_json_at(document, "context")))
        return rig_bad_input(error, "it is not the --json output of allocrig run or bench");
    if (schema != RIG_SCHEMA_VERSION)
        return rig_bad_input(error, "it has schema %g, and this version reads schema %d", schema,
                             RIG_SCHEMA_VERSION);
    const char *command = rig_json_text_at(document, "context.command");
    if (command && strcmp(command, "run") != 0 && strcmp(command, "bench") != 0)
        return rig_bad_input(error, "it is the output of %s, not of run or bench", command);
    double count = rig_json_number_at(document, "context.shard.count");
    if (rig_json_at(document, "context.shard") &&
        !(is_whole(count, 1, G_MAXINT) &&
          is_whole(rig_json_number_at(document, "context.shard.index"), 1, count)))
        return rig_bad_input(error, "its shard needs a count, and an index from 1 to that count");
    size_t number = 1;
    for (const cJSON *row = rows->child; row; row = row->next, number++) {
        if (!check_row(row, error))
            return rig_failed_at(error, "row %zu: ", number);
    }
    return check_host(rig_json_at(document, "context.host"), error);
}

static bool has_json_name(const char *name) {
    g_autofree char *plain = g_strndup(name, rig_unpacked_name_length(name));
    return g_str_has_suffix(plain, ".json");
}

/* Of an archive, only the JSON counts. */
static bool load_one(const rig_unpacked *file, void *documents, GError **error) {
    if (file->is_member && !has_json_name(file->name))
        return true;
    if (file->link)
        return rig_bad_input(error, "it is %s, not a result file", file->link);
    g_autoptr(cJSON) values =
        rig_json_parse_values(file->input, "the --json output of allocrig run or bench", error);
    if (!values)
        return false;
    for (const cJSON *value = values->child; value; value = value->next) {
        if (!check_document(value, error))
            return false;
    }
    rig_json_move_items(values, documents);
    return true;
}

static bool load_file(const char *path, cJSON *documents, GError **error) {
    g_autoptr(cJSON) loaded = cJSON_CreateArray();
    if (!rig_unpack_path(path, load_one, loaded, error))
        return false;
    if (!loaded->child)
        return rig_bad_input(error, "%s: the archive has no .json file", rig_input_name(path));
    rig_json_move_items(loaded, documents);
    return true;
}

/* Stops the walk at the first trace. */
static bool note_content(const rig_unpacked *file, void *has_results, GError **error) {
    rig_content_kind kind = rig_identify(file->input->at, rig_input_available(file->input)).kind;
    *(bool *)has_results |= kind == RIG_CONTENT_RESULTS;
    return kind != RIG_CONTENT_TRACE || rig_bad_input(error, "it is a trace");
}

bool rig_holds_results(const char *path) {
    bool has_results = false;
    if (g_str_equal(path, "-") ||
        !(g_file_test(path, G_FILE_TEST_IS_REGULAR) || g_file_test(path, G_FILE_TEST_IS_DIR)))
        return false;
    bool has_no_trace = rig_unpack_path(path, note_content, &has_results, NULL);
    return has_results && has_no_trace;
}

static int by_text(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static bool list_folder(const char *path, GPtrArray *files, GError **error) {
    g_autoptr(GDir) folder = g_dir_open(path, 0, error);
    if (!folder)
        return false;
    unsigned first = files->len;
    for (const char *name; (name = g_dir_read_name(folder));) {
        if (name[0] != '.' && has_json_name(name))
            g_ptr_array_add(files, g_build_filename(path, name, NULL));
    }
    if (files->len == first)
        return rig_bad_input(error, "%s: the folder has no .json file", path);
    qsort(files->pdata + first, files->len - first, sizeof *files->pdata, by_text);
    return true;
}

GStrv rig_results_files(const char *const *paths, GError **error) {
    g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func(g_free);
    for (; *paths; paths++) {
        if (!g_file_test(*paths, G_FILE_TEST_IS_DIR))
            g_ptr_array_add(files, g_strdup(*paths));
        else if (!list_folder(*paths, files, error))
            return NULL;
    }
    g_ptr_array_add(files, NULL);
    return (GStrv)g_ptr_array_free(g_steal_pointer(&files), false);
}

cJSON *rig_results_load(const char *const *paths, GError **error) {
    g_auto(GStrv) files = rig_results_files(paths, error);
    if (!files)
        return NULL;
    g_autoptr(cJSON) documents = cJSON_CreateArray();
    for (char **file = files; *file; file++) {
        if (!load_file(*file, documents, error))
            return NULL;
    }
    return g_steal_pointer(&documents);
}

static int by_shard(const void *a, const void *b) {
    return rig_compare(shard_index(*(cJSON *const *)a), shard_index(*(cJSON *const *)b));
}

/* `documents` are in the order of their shards. */
static int count_missing_shards(const GPtrArray *documents) {
    int expected = 0;
    int given = 0;
    int latest = 0;
    for (unsigned i = 0; i < documents->len; i++) {
        expected = MAX(expected, shard_count(documents->pdata[i]));
        given += shard_index(documents->pdata[i]) != latest;
        latest = shard_index(documents->pdata[i]);
    }
    return expected - given;
}

static void absorb(cJSON *merged, cJSON *document) {
    const cJSON *host = rig_json_at(document, "context.host");
    cJSON *rows = rig_json_at(document, "results");
    if (!cJSON_Compare(host, rig_json_at(merged, "context.host"), true)) {
        for (cJSON *row = rows->child; row; row = row->next)
            cJSON_AddItemToObject(row, "host",
                                  host ? cJSON_Duplicate(host, true) : cJSON_CreateNull());
    }
    if (cJSON_IsFalse(rig_json_at(document, "context.finished"))) {
        cJSON_DeleteItemFromObject(rig_json_at(merged, "context"), "finished");
        cJSON_AddFalseToObject(rig_json_at(merged, "context"), "finished");
    }
    rig_json_move_items(rows, rig_json_at(merged, "results"));
}

cJSON *rig_results_merge(cJSON *documents, GError **error) {
    g_autoptr(GPtrArray) ordered = g_ptr_array_new();
    for (cJSON *document = documents->child; document; document = document->next)
        g_ptr_array_add(ordered, document);
    if (ordered->len == 0) {
        rig_bad_input(error, "no results were given");
        return NULL;
    }
    g_ptr_array_sort(ordered, by_shard);
    int missing = count_missing_shards(ordered);
    cJSON *merged = cJSON_DetachItemViaPointer(documents, ordered->pdata[0]);
    for (unsigned i = 1; i < ordered->len; i++)
        absorb(merged, ordered->pdata[i]);
    cJSON *context = rig_json_at(merged, "context");
    cJSON_DeleteItemFromObject(context, "shard");
    cJSON_AddNumberToObject(context, "missing_shards", missing);
    return merged;
}

const cJSON *rig_results_host(const cJSON *document, const cJSON *row) {
    return cJSON_HasObjectItem(row, "host") ? rig_json_at(row, "host")
                                            : rig_json_at(document, "context.host");
}

bool rig_results_lack_shard(const cJSON *documents, const cJSON *document) {
    for (const cJSON *other = documents->child; other; other = other->next) {
        if (shard_count(other) != shard_count(document) ||
            shard_index(other) == shard_index(document))
            return false;
    }
    return true;
}
