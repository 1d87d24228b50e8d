#include "support/traces.h"

#include "base/text.h"
#include "trace/builder.h"

static void add_word(rig_builder *builder, const char *word, GError **error) {
    if (strcmp(word, "flush") == 0 || strcmp(word, "step") == 0) {
        rig_builder_add(builder, *word == 'f' ? RIG_EVENT_FLUSH : RIG_EVENT_STEP, &(rig_entry){0},
                        error);
        return;
    }
    static const char letters[] = "aflcx"; /* In the order of rig_event_kind. */
    rig_event_kind kind = (rig_event_kind)(strchr(letters, *word) - letters);
    g_auto(GStrv) parts = g_strsplit_set(word + 1, "=@", 3);
    rig_entry entry = {.key = g_ascii_strtoull(parts[0], NULL, 10)};
    rig_origin_names names = {.stream = kind == RIG_EVENT_FREE_LATE ? RIG_UNNAMED_STREAM : 0};
    if (parts[1] && parts[2])
        names.stream = g_ascii_strtoull(parts[2], NULL, 10);
    if ((!parts[1] || rig_parse_size(parts[1], &entry.bytes, error)) &&
        rig_builder_origin(builder, &names, &entry.origin, error))
        rig_builder_add(builder, kind, &entry, error);
}

rig_trace *test_trace(const char *script) {
    g_autoptr(rig_builder) builder = rig_builder_new(NULL);
    g_autoptr(GError) error = NULL;
    g_auto(GStrv) words = g_strsplit(script, " ", -1);
    for (char **word = words; *word; word++) {
        add_word(builder, *word, &error);
        g_assert_no_error(error);
    }
    rig_trace *trace = rig_builder_finish(builder, &error);
    g_assert_no_error(error);
    trace->label = g_strdup("test");
    return trace;
}

rig_outcome test_replay(const rig_trace *trace, const char *allocator, uint64_t limit_bytes) {
    g_autoptr(GError) error = NULL;
    g_autoptr(rig_target_spec) sim = rig_target_spec_parse(NULL, NULL);
    g_autoptr(rig_allocator_spec) spec = rig_allocator_spec_parse(allocator, &error);
    g_assert_no_error(error);
    rig_job job = {trace, spec, sim, RIG_UNBOUNDED, .measured = true};
    job.bounds.limit_bytes = limit_bytes;
    rig_outcome outcome = {0};
    rig_replay_whole(&job, &outcome, &error);
    g_assert_no_error(error);
    return outcome;
}
