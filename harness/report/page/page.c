#include "report/page/page.h"

#include "base/install.h"
#include "base/output.h"

cJSON *rig_page_new(void) {
    cJSON *page = cJSON_CreateObject();
    rig_json_add_text(page, "version", ALLOCRIG_VERSION);
    cJSON_AddArrayToObject(page, "traces");
    cJSON_AddArrayToObject(page, "results");
    return page;
}

void rig_page_add_results(cJSON *page, const char *name, const cJSON *document) {
    static const char *const shown[] = {
        "trace",      "device",    "allocator", "torch_release",       "unsure",
        "target",     "simulated", "kind",      "peak_reserved_bytes", "fragmentation",
        "throughput", "fits",      "crash"};
    cJSON *set = cJSON_CreateObject();
    cJSON_AddItemToArray(cJSON_GetObjectItem(page, "results"), set);
    rig_json_add_text(set, "name", name);
    cJSON *rows = cJSON_AddArrayToObject(set, "rows");
    const cJSON *row = NULL;
    cJSON_ArrayForEach(row, cJSON_GetObjectItem(document, "results")) {
        cJSON *copy = cJSON_CreateObject();
        cJSON_AddItemToArray(rows, copy);
        for (size_t i = 0; i < G_N_ELEMENTS(shown); i++)
            cJSON_AddItemToObject(copy, shown[i],
                                  cJSON_Duplicate(cJSON_GetObjectItem(row, shown[i]), true));
    }
}

static char *read_part(const char *name, GError **error) {
    g_autofree char *relative = g_build_filename("page", name, NULL);
    g_autofree char *path = rig_data_path(relative);
    char *text = NULL;
    if (!g_file_get_contents(path, &text, NULL, NULL))
        rig_bad_environment(error, "%s: a part of the installation is missing", path);
    return text;
}

bool rig_page_write(const cJSON *page, const char *path, GError **error) {
    static const char *const parts[] = {"page.css", "charts.js", "page.js"};
    g_autofree char *frame = read_part("page.html", error);
    if (!frame)
        return false;
    g_autoptr(GString) html = g_string_new(frame);
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        g_autofree char *text = read_part(parts[i], error);
        g_autofree char *place = g_strconcat("/* ", parts[i], " */", NULL);
        if (!text)
            return false;
        g_string_replace(html, place, text, 1);
    }

    /* With no "<" in it, nothing from a trace can end the element that holds the data. It goes in
     * last, so that nothing in it is taken for a place to fill. */
    g_autofree char *json = cJSON_PrintUnformatted(page);
    if (!json)
        return rig_no_memory(error);
    g_auto(GStrv) pieces = g_strsplit(json, "<", -1);
    g_autofree char *data = g_strjoinv("\\u003c", pieces);
    g_string_replace(html, "/* data */", data, 1);
    return rig_output_write_text(path, html->str, error);
}
