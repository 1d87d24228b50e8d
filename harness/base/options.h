/* Parses `NAME,key:value,...`, the form in which allocators, targets and patterns are named. */
#ifndef ALLOCRIG_BASE_OPTIONS_H
#define ALLOCRIG_BASE_OPTIONS_H

#include "base/error.h"

#include <allocrig/option.h>

typedef struct {
    const rig_option *options;
    rig_value *values; /* One for each option. */
    GStringChunk *texts;
} rig_settings;

/* Returns the NAME of a spec, and points `settings_text` at what follows its first comma. */
char *rig_spec_name(const char *spec, const char **settings_text);

/* Returns the length of the text before the first comma that is outside brackets. */
size_t rig_setting_length(const char *text);

/* Reads `key:value,...` against a table, which may be NULL. With `skip_unknown`, keys that the
 * table lacks are passed over. Clear the settings whether or not this succeeds. */
bool rig_settings_parse(rig_settings *settings, const rig_option *options, const char *text,
                        bool skip_unknown, GError **error);
void rig_settings_clear(rig_settings *settings);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(rig_settings, rig_settings_clear)

/* Says whether two settings of one table agree in every option that has an effect. */
bool rig_settings_agree(const rig_settings *a, const rig_settings *b);

#endif
