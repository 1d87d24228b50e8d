#include "base/options.h"

#include "base/text.h"

#include <math.h>

char *rig_spec_name(const char *spec, const char **settings_text) {
    size_t length = strcspn(spec, ",");
    *settings_text = spec + length + (spec[length] == ',');
    return g_strstrip(g_strndup(spec, length));
}

static bool parse_flag(const char *text, bool *flag, GError **error) {
    static const char *const yes[] = {"true", "yes", "on", "1", NULL};
    static const char *const no[] = {"false", "no", "off", "0", NULL};
    g_autofree char *lower = g_ascii_strdown(text, -1);
    *flag = g_strv_contains(yes, lower);
    return *flag || g_strv_contains(no, lower) ||
           rig_bad_input(error, "'%s' is neither True nor False", text);
}

static bool parse_choice(const rig_option *option, rig_value *value, GError **error) {
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (value->choice = 0; option->choices[value->choice]; value->choice++) {
        if (g_ascii_strcasecmp(option->choices[value->choice], value->text) == 0) {
            value->text = option->choices[value->choice];
            return true;
        }
        g_ptr_array_add(names, (char *)option->choices[value->choice]);
    }
    rig_unknown_name("value", value->text, names, error);
    return false;
}

static bool check_range(const rig_option *option, double number, GError **error) {
    if (option->minimum == 0 && option->maximum == 0)
        return true;
    if (number < option->minimum)
        return rig_bad_input(error, "it must be at least %.15g", option->minimum);
    return number <= option->maximum ||
           rig_bad_input(error, "it must be at most %.15g", option->maximum);
}

static bool parse_value(rig_settings *settings, size_t index, const char *text, GError **error) {
    const rig_option *option = &settings->options[index];
    rig_value *value = &settings->values[index];
    char *end = NULL;
    switch (option->type) {
    case RIG_OPTION_FLAG:
        return parse_flag(text, &value->flag, error);
    case RIG_OPTION_COUNT:
        if (!g_ascii_string_to_unsigned(text, 10, 0, UINT64_MAX, &value->number, NULL))
            return rig_bad_input(error, "'%s' is not a whole number", text);
        return check_range(option, (double)value->number, error);
    case RIG_OPTION_BYTES:
        return rig_parse_size(text, &value->number, error) &&
               check_range(option, (double)value->number, error);
    case RIG_OPTION_RATIO:
        value->ratio = g_ascii_strtod(text, &end);
        if (end == text || *end || !isfinite(value->ratio))
            return rig_bad_input(error, "'%s' is not a number", text);
        return check_range(option, value->ratio, error);
    case RIG_OPTION_TEXT:
        value->text = g_string_chunk_insert(settings->texts, text);
        return !option->choices || parse_choice(option, value, error);
    }
    return rig_bad_input(error, "its type is not one that this version knows");
}

/* Parses one `key:value`, which it is free to cut up. */
static bool parse_pair(rig_settings *settings, char *pair, bool skip_unknown, GError **error) {
    char *text = pair + strcspn(pair, ":=");
    bool has_value = *text != '\0';
    *text = '\0';
    const char *key = g_strstrip(pair);

    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (size_t i = 0; settings->options[i].name; i++) {
        g_ptr_array_add(names, (char *)settings->options[i].name);
        if (g_ascii_strcasecmp(settings->options[i].name, key) != 0)
            continue;
        if (!has_value)
            return rig_bad_input(error, "option '%s' needs a value, as in %s:VALUE", key, key);
        settings->values[i].given = true;
        return parse_value(settings, i, g_strstrip(text + 1), error) ||
               rig_failed_at(error, "option '%s': ", key);
    }
    if (!skip_unknown)
        rig_unknown_name("option", key, names, error);
    return skip_unknown;
}

size_t rig_setting_length(const char *text) {
    size_t length = 0;
    for (int depth = 0; text[length] && (text[length] != ',' || depth > 0); length++)
        depth += (text[length] == '[') - (text[length] == ']');
    return length;
}

bool rig_settings_parse(rig_settings *settings, const rig_option *options, const char *text,
                        bool skip_unknown, GError **error) {
    static const rig_option no_options[] = {{0}};
    options = options ? options : no_options;
    size_t count = 0;
    while (options[count].name)
        count++;
    *settings = (rig_settings){options, g_new0(rig_value, count + 1), g_string_chunk_new(64)};
    for (size_t i = 0; i < count; i++) {
        if (options[i].fallback && !parse_value(settings, i, options[i].fallback, error))
            return rig_failed_at(error, "the default of option '%s': ", options[i].name);
    }
    while (*(text += strspn(text, ", "))) {
        size_t length = rig_setting_length(text);
        g_autofree char *pair = g_strndup(text, length);
        if (!parse_pair(settings, pair, skip_unknown, error))
            return false;
        text += length;
    }
    return true;
}

void rig_settings_clear(rig_settings *settings) {
    g_clear_pointer(&settings->values, g_free);
    g_clear_pointer(&settings->texts, g_string_chunk_free);
}

static bool equal_but_for_spaces(const char *a, const char *b) {
    for (;; a++, b++) {
        a += strspn(a, " ");
        b += strspn(b, " ");
        if (*a != *b || !*a)
            return *a == *b;
    }
}

bool rig_settings_agree(const rig_settings *a, const rig_settings *b) {
    for (size_t i = 0; a->options[i].name; i++) {
        const rig_value *x = &a->values[i];
        const rig_value *y = &b->values[i];
        if (!a->options[i].inert &&
            (x->flag != y->flag || x->number != y->number || x->ratio != y->ratio ||
             !equal_but_for_spaces(x->text ? x->text : "", y->text ? y->text : "")))
            return false;
    }
    return true;
}
