#include "base/table.h"
#include "base/text.h"
#include "builtin.h"
#include "catalogue/catalogue.h"
#include "cli/shared.h"
#include "replay/plugin.h"
#include "replay/release.h"
#include "replay/shim.h"
#include "torch/settings.h"
#include "trace/format.h"

typedef struct {
    const char *only; /* The one name to describe in full, or NULL for an overview. */
    cJSON *document;
    GPtrArray *names;
    GString *text;
    const char *heading; /* Of the section that `table` holds. */
    rig_table *table;
    bool section_used;
} listing;

/* Each section has columns of its own. A NULL heading ends the last one. */
static void start_section(listing *list, const char *heading) {
    if (list->section_used) {
        g_string_append_printf(list->text, "%s%s\n", list->text->len ? "\n" : "", list->heading);
        rig_table_render(list->table, "  ", list->text);
    }
    g_clear_pointer(&list->table, rig_table_free);
    list->table = heading ? rig_table_new("lll") : NULL;
    list->heading = heading;
    list->section_used = false;
}

/* Returns NULL if the item is not wanted. */
static cJSON *add_item(listing *list, const char *category, const char *name, const char *kind,
                       const char *summary) {
    g_ptr_array_add(list->names, g_strdup(name));
    if (list->only && g_ascii_strcasecmp(list->only, name) != 0)
        return NULL;
    cJSON *row = rig_document_add_row(list->document, NULL);
    rig_json_add_text(row, "category", category);
    rig_json_add_text(row, "name", name);
    rig_json_add_text(row, "kind", kind);
    rig_json_add_text(row, "summary", summary);
    cJSON_AddArrayToObject(row, "options");
    rig_table_add(list->table, name, kind ? kind : "", summary);
    list->section_used = true;
    return row;
}

static void add_options(listing *list, cJSON *row, const rig_option *options, bool shown) {
    for (const rig_option *option = options; option && option->name; option++) {
        if (options == torch_options && torch_option_since(option->name) > rig_trace_release(NULL))
            continue;
        cJSON *object = cJSON_CreateObject();
        cJSON_AddItemToArray(cJSON_GetObjectItem(row, "options"), object);
        rig_json_add_text(object, "name", option->name);
        rig_json_add_text(object, "default", option->fallback);
        rig_json_add_text(object, "help", option->help);
        g_autofree char *key = g_strconcat("    ", option->name, NULL);
        if (shown && !option->inert)
            rig_table_add(list->table, key, option->fallback ? option->fallback : "",
                          option->help ? option->help : "");
    }
}

/* `problem` is NULL if the item can be used. Its message opens with the item's name. */
static void add_availability(listing *list, cJSON *row, const GError *problem) {
    const char *colon = problem ? strstr(problem->message, ": ") : NULL;
    const char *reason = colon ? colon + 2 : problem ? problem->message : NULL;
    cJSON_AddBoolToObject(row, "available", !problem);
    rig_json_add_text(row, "unavailable_reason", reason);
    if (reason)
        rig_table_add(list->table, "", "unavailable:", reason);
}

static void add_allocator(listing *list, const char *name, const rig_allocator_table *table) {
    cJSON *row =
        add_item(list, "allocator", name, rig_allocator_kind_name(table->kind), table->summary);
    if (!row)
        return;
    g_autoptr(GError) problem = NULL;
    g_autoptr(rig_allocator_spec) spec = NULL;
    if (rig_is_shim(table))
        rig_shim_check(table, &problem);
    else
        spec = rig_allocator_spec_parse(name, &problem);
    /* One that only lacks an option is there to be used. */
    if (g_error_matches(problem, RIG_ERROR, RIG_ERROR_INPUT))
        g_clear_error(&problem);
    const char *target = table->flags & RIG_NEEDS_HOST_MEMORY ? "cpu" : table->only_target;
    rig_json_add_text(row, "only_target", target);
    table = spec ? &spec->table : table;
    cJSON_AddBoolToObject(row, "thread_safe", (table->flags & RIG_THREAD_SAFE) != 0);
    add_availability(list, row, problem);
    add_options(list, row, table->options, true);
}

static void add_allocators(listing *list) {
    static const char *const targets[] = {NULL, "cpu", "cuda"};
    static const char *const headings[] = {"Allocators (-a)", "Allocators for -t cpu",
                                           "Allocators for -t cuda"};
    for (size_t i = 0; i < G_N_ELEMENTS(targets); i++) {
        start_section(list, headings[i]);
        for (const rig_allocator_table *const *each = rig_builtin_allocators; *each; each++) {
            if (g_strcmp0((*each)->only_target, targets[i]) == 0)
                add_allocator(list, (*each)->name, *each);
        }
        for (const rig_allocator_table *each = rig_shims; each->name; each++) {
            if (g_strcmp0(each->only_target, targets[i]) == 0)
                add_allocator(list, each->name, each);
        }
    }
}

static void add_targets(listing *list) {
    start_section(list, "Targets (-t)");
    for (const rig_driver *const *each = rig_drivers; *each; each++) {
        const rig_driver *driver = *each;
        cJSON *row = add_item(list, "target", driver->name,
                              driver->simulated ? "simulated" : "real", driver->summary);
        if (!row)
            continue;
        g_autoptr(GError) problem = NULL;
        rig_driver_check(driver, &problem);
        add_availability(list, row, problem);
        add_options(list, row, driver->options, true);
    }
}

static void add_story(listing *list, cJSON *row, const rig_pattern *pattern) {
    const char *const parts[][2] = {
        {"report", pattern->report},   {"source", pattern->source},
        {"cause", pattern->cause},     {"fix", pattern->fix},
        {"verdict", pattern->verdict}, {"shown_with", pattern->shown_with},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        rig_json_add_text(row, parts[i][0], parts[i][1]);
        if (list->only && parts[i][1])
            rig_table_add(list->table, "", parts[i][0], parts[i][1]);
    }
}

static void add_catalogue(listing *list) {
    g_autoptr(GPtrArray) entries = rig_catalogue_new();
    for (unsigned i = 0; i < entries->len; i++) {
        const rig_catalogue_entry *entry = entries->pdata[i];
        const char *heading = entry->pattern ? "Patterns (TRACE)" : "Recordings (TRACE)";
        if (strcmp(heading, list->heading) != 0)
            start_section(list, heading);
        cJSON *row = add_item(list, entry->category, entry->name, entry->kind, entry->summary);
        if (!row || !entry->pattern)
            continue;
        add_story(list, row, entry->pattern);
        add_options(list, row, entry->options, list->only);
    }
}

static bool add_plugin(listing *list, GError **error) {
    rig_allocator_table table;
    if (!rig_plugin_load(list->only, &table, error))
        return false;
    start_section(list, "Plugin (-a)");
    add_allocator(list, list->only, &table);
    start_section(list, NULL);
    return true;
}

static bool describe(listing *list, GError **error) {
    add_allocators(list);
    add_targets(list);
    start_section(list, "Trace formats");
    for (const rig_format *const *each = rig_formats; *each; each++)
        add_item(list, "format", (*each)->name, NULL, (*each)->summary);
    add_catalogue(list);
    start_section(list, NULL);
    if (list->text->len)
        return true;
    if (rig_is_plugin_path(list->only))
        return add_plugin(list, error);
    rig_unknown_name("name", list->only, list->names, error);
    return false;
}

static int run(const char *const *operands, GError **error) {
    g_autoptr(cJSON) document = rig_document_new("list", NULL, 0);
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GString) text = g_string_new(NULL);
    listing list = {operands[0], document, names, text};
    return rig_check_json_argument(operands, error) && describe(&list, error) &&
                   rig_show(text->str, error) && rig_save(document, error)
               ? RIG_EXIT_DONE
               : RIG_EXIT_ERROR;
}

const rig_command rig_list_command = {
    .name = "list",
    .operands = "[NAME]",
    .summary = "List the allocators, targets, formats, patterns and recordings",
    .details = "With a name, or the path of a plugin, it describes that one in full.\n\n"
               "  allocrig list masked-rewrite\n"
               "  allocrig list ./mine.so\n",
    .max_operands = 1,
    .options = {rig_release_options, rig_json_options},
    .run = run,
};
