#include "builtin.h"
#include "cli/shared.h"
#include "report/table.h"
#include "trace/format.h"

typedef struct {
    cJSON *document;
    rig_table *table;
} listing;

static void add_heading(listing *list, const char *heading) {
    rig_table_add(list->table, "", "", "");
    rig_table_add(list->table, heading, "", "");
}

static cJSON *add_item(listing *list, const char *category, const char *name, const char *kind,
                       const char *summary, const rig_option *options) {
    cJSON *row = rig_document_add_row(list->document, NULL);
    rig_json_add_text(row, "category", category);
    rig_json_add_text(row, "name", name);
    rig_json_add_text(row, "kind", kind);
    rig_json_add_text(row, "summary", summary);
    g_autofree char *indented = g_strconcat("  ", name, NULL);
    rig_table_add(list->table, indented, kind ? kind : "", summary);

    cJSON *array = cJSON_AddArrayToObject(row, "options");
    for (const rig_option *option = options; option && option->name; option++) {
        cJSON *object = cJSON_CreateObject();
        cJSON_AddItemToArray(array, object);
        rig_json_add_text(object, "name", option->name);
        rig_json_add_text(object, "default", option->fallback);
        rig_json_add_text(object, "help", option->help);
        g_autofree char *key = g_strconcat("      ", option->name, NULL);
        if (!option->inert)
            rig_table_add(list->table, key, option->fallback ? option->fallback : "", option->help);
    }
    return row;
}

static int run(const char *const *operands, GError **error) {
    g_autoptr(cJSON) document = rig_document_new("list", NULL, 0);
    g_autoptr(rig_table) table = rig_table_new("lll");
    listing list = {document, table};

    rig_table_add(table, "Allocators (-a)", "", "");
    for (const rig_allocator_table *const *each = rig_builtin_allocators; *each; each++)
        add_item(&list, "allocator", (*each)->name, rig_allocator_kind_name((*each)->kind),
                 (*each)->summary, (*each)->options);
    add_heading(&list, "Targets (-t)");
    for (const rig_driver *const *each = rig_drivers; *each; each++)
        add_item(&list, "target", (*each)->name, (*each)->simulated ? "simulated" : "real",
                 (*each)->summary, (*each)->options);
    add_heading(&list, "Trace formats");
    for (const rig_format *const *each = rig_formats; *each; each++)
        add_item(&list, "format", (*each)->name, NULL, (*each)->summary, NULL);

    g_autoptr(GString) text = g_string_new(NULL);
    rig_table_render(table, "", text);
    return rig_check_json_argument(operands, error) && rig_show(text->str, error) &&
                   rig_save(document, error)
               ? RIG_EXIT_DONE
               : RIG_EXIT_ERROR;
}

const rig_command rig_list_command = {
    .name = "list",
    .operands = "",
    .summary = "List the allocators, targets and formats, with their options",
    .options = {rig_json_options},
    .run = run,
};
