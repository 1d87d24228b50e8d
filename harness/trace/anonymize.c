#include "trace/anonymize.h"

#include "base/options.h"
#include "builtin.h"
#include "trace/format.h"
#include "trace/restack.h"

/* The first time becomes 1 us, since 0 stands for none. */
static void rebase_times(rig_trace *trace) {
    uint64_t base_ns = 0;
    bool first = true;
    for (size_t i = 0; i < trace->times_ns.count; i++) {
        int64_t *time_ns = &trace->times_ns.items[i];
        if (*time_ns == 0)
            continue;
        base_ns = first ? (uint64_t)*time_ns - 1000 : base_ns;
        first = false;
        *time_ns = (int64_t)((uint64_t)*time_ns - base_ns);
    }
}

/* Says whether `key:value` is an option of the table, with a number or one of its own words. */
static bool is_plain_setting(const rig_option *options, const char *pair) {
    g_auto(rig_settings) settings = {0};
    if (!rig_settings_parse(&settings, options, pair, false, NULL))
        return false;
    for (size_t i = 0; settings.options[i].name; i++) {
        const char *text = settings.values[i].text;
        if (settings.values[i].given && options[i].type == RIG_OPTION_TEXT && !options[i].choices &&
            text[strspn(text, "0123456789[]:,>.Gg ")])
            return false;
    }
    return true;
}

/* Returns what is known of an allocator's spec, or NULL. */
static char *known_part(const char *spec) {
    const char *settings = NULL;
    g_autofree char *name = rig_spec_name(spec, &settings);
    const rig_allocator_table *const *table = rig_builtin_allocators;
    while (*table && g_ascii_strcasecmp((*table)->name, name) != 0)
        table++;
    if (!*table)
        return g_str_equal(name, "rmm") ? g_steal_pointer(&name) : NULL;
    bool unknown = false;
    GString *known = g_string_new((*table)->name);
    while (*(settings += strspn(settings, ", "))) {
        g_autofree char *pair = g_strndup(settings, rig_setting_length(settings));
        if (is_plain_setting((*table)->options, pair))
            g_string_append_printf(known, ",%s", pair);
        g_auto(rig_settings) parsed = {0};
        unknown |= !rig_settings_parse(&parsed, (*table)->options, pair, false, NULL);
        settings += strlen(pair);
    }
    /* Results must stay unsure of a recording that was made under an option they know nothing of.
     */
    if (unknown)
        g_string_append(known, ",unknown_option:1");
    return g_string_free(known, false);
}

static void replace(char **text, char *replacement) {
    g_free(*text);
    *text = replacement;
}

static void anonymize_facts(rig_trace *trace, GHashTable *programs) {
    rig_recording *recording = &trace->recording;
    if (recording->allocator)
        replace(&recording->allocator, known_part(recording->allocator));
    if (trace->device_type &&
        !rig_lists_name("cpu cuda hip mps", trace->device_type, strlen(trace->device_type)))
        replace(&trace->device_type, NULL);
    if (!recording->program)
        return;
    if (!g_hash_table_contains(programs, recording->program))
        g_hash_table_insert(programs, g_strdup(recording->program),
                            g_strdup_printf("program%u", g_hash_table_size(programs)));
    replace(&recording->program, g_strdup(g_hash_table_lookup(programs, recording->program)));
}

bool rig_anonymize(GPtrArray *traces, GError **error) {
    g_autoptr(GHashTable) programs = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    for (unsigned i = 0; i < traces->len; i++) {
        rig_trace *trace = traces->pdata[i];
        rebase_times(trace);
        anonymize_facts(trace, programs);
        for (size_t origin = 0; origin < trace->origins.count; origin++)
            trace->origin_names.items[origin].thread = trace->origins.items[origin].thread;
    }
    return rig_anonymize_stacks(traces, error);
}
