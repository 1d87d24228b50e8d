#include "replay/release.h"

#include "torch/settings.h"

extern const rig_allocator_table rig_mps_allocator;

static unsigned chosen_release;

void rig_choose_release(unsigned release) {
    chosen_release = release;
}

unsigned rig_chosen_release(void) {
    return chosen_release;
}

unsigned rig_trace_release(const rig_trace *trace) {
    if (chosen_release)
        return chosen_release;
    return trace && trace->recording.torch.last ? trace->recording.torch.last : TORCH_NEWEST;
}

bool rig_is_torch_model(const rig_allocator_table *table) {
    return table->options == torch_options;
}

bool rig_follows_releases(const rig_allocator_table *table) {
    return rig_is_torch_model(table) || table->options == rig_mps_allocator.options;
}

rig_value *rig_values_for_release(const rig_allocator_spec *spec, const torch_release_text *name) {
    size_t count = 0;
    while (spec->table.options[count].name)
        count++;
    rig_value *values = g_memdup2(spec->settings.values, count * sizeof *values);
    values[TORCH_RELEASE_OPTION] = (rig_value){.given = true, .text = name->text};
    return values;
}

static rig_status check_under(const rig_allocator_spec *spec, unsigned release, rig_message *why) {
    torch_release_text name = torch_release_name(release);
    g_autofree rig_value *values = rig_values_for_release(spec, &name);
    return spec->table.check(values, why);
}

unsigned rig_first_release_for(const rig_allocator_spec *spec, unsigned release) {
    rig_message why;
    while (release < TORCH_NEWEST && check_under(spec, release, &why) != RIG_OK)
        release++;
    return release;
}

static unsigned named_release(const rig_allocator_spec *spec) {
    const rig_value *value = &spec->settings.values[TORCH_RELEASE_OPTION];
    return value->given ? torch_release_parse(value->text) : 0;
}

bool rig_suits_chosen_release(const rig_allocator_spec *spec, GError **error) {
    if (!rig_follows_releases(&spec->table) || !chosen_release || named_release(spec))
        return true;
    rig_message why = {0};
    g_autofree char *subject = g_strconcat("allocator ", spec->table.name, NULL);
    return rig_check_status(check_under(spec, MAX(chosen_release, TORCH_OLDEST), &why), subject,
                            &why, error);
}

unsigned rig_job_release(const rig_job *job) {
    const rig_allocator_table *table = &job->allocator->table;
    if (!rig_follows_releases(table))
        return 0;
    unsigned release = job->release ? job->release : named_release(job->allocator);
    release = release ? release : rig_trace_release(rig_is_torch_model(table) ? job->trace : NULL);
    return rig_first_release_for(job->allocator, CLAMP(release, TORCH_OLDEST, TORCH_NEWEST));
}

typedef enum { PYTORCH_OPTION, OWN_OPTION, UNKNOWN_OPTION } option_kind;

/* Returns the settings of one kind, with commas between them. */
static GString *settings_of_kind(const char *spec, option_kind wanted) {
    const char *text = NULL;
    g_free(rig_spec_name(spec, &text));
    GString *found = g_string_new(NULL);
    while (*(text += strspn(text, ", "))) {
        g_autofree char *pair = g_strndup(text, rig_setting_length(text));
        text += strlen(pair);
        g_auto(rig_settings) parsed = {0};
        option_kind kind = UNKNOWN_OPTION;
        if (rig_settings_parse(&parsed, torch_options, pair, false, NULL))
            kind = parsed.values[TORCH_RELEASE_OPTION].given ? OWN_OPTION : PYTORCH_OPTION;
        if (kind == wanted)
            g_string_append_printf(found, "%s%s", found->len ? "," : "", pair);
    }
    return found;
}

char *rig_torch_conf(const rig_allocator_spec *spec) {
    return g_string_free(settings_of_kind(spec->text, PYTORCH_OPTION), false);
}

char *rig_trace_doubt(const rig_trace *trace) {
    const char *spec = trace->recording.allocator;
    if (!spec || !g_str_has_prefix(spec, "torch,"))
        return NULL;
    g_autoptr(GString) unknown = settings_of_kind(spec, UNKNOWN_OPTION);
    if (unknown->len == 0)
        return NULL;
    g_autofree char *shown = g_utf8_make_valid(unknown->str, (gssize)MIN(unknown->len, 200));
    return g_strdup_printf("This result is unsure: the recording was made with %s, which the "
                           "model does not know. -a torch-native,python:PATH runs that PyTorch's "
                           "own allocator.",
                           g_strdelimit(shown, "\n", ' '));
}

char *rig_job_doubt(const rig_job *job) {
    return rig_is_torch_model(&job->allocator->table) ? rig_trace_doubt(job->trace) : NULL;
}
