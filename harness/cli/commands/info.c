#include "base/table.h"
#include "base/text.h"
#include "cli/shared.h"
#include "report/run_row.h"
#include "trace/late_streams.h"

typedef struct {
    uint64_t live_bytes, reserved_bytes;
} final_state;

static final_state final_state_of(const rig_trace *trace) {
    final_state state = {0};
    for (size_t i = 0; i < trace->events.count; i++) {
        const rig_event *event = &trace->events.items[i];
        if (event->kind <= RIG_EVENT_FREE_LATE)
            state.live_bytes += event->kind == RIG_EVENT_ALLOC ? event->bytes : -event->bytes;
    }
    const rig_recording *recording = &trace->recording;
    for (size_t i = 0; i < recording->segments.count; i++)
        state.reserved_bytes += recording->segments.items[i].bytes;
    for (size_t i = 0; i < recording->calls.count; i++) {
        const rig_recorded_call *call = &recording->calls.items[i];
        bool grows = call->kind == RIG_RECORDED_ACQUIRE || call->kind == RIG_RECORDED_MAP;
        state.reserved_bytes += grows ? call->bytes : -call->bytes;
    }
    if (recording->segments.count + recording->calls.count == 0)
        state.reserved_bytes = RIG_UNKNOWN;
    return state;
}

static void add_row(cJSON *document, const rig_trace *trace, const final_state *final) {
    const rig_recording *recording = &trace->recording;
    const rig_summary *summary = &trace->summary;
    cJSON *row = rig_document_add_row(document, trace);
    rig_json_add_hex(row, "trace_hash", summary->hash);
    rig_json_add_text(row, "format", trace->format);
    rig_json_add_text(row, "device_type", trace->device_type);
    rig_json_add_text(row, "recorded_allocator", recording->allocator);
    g_autofree char *releases = rig_releases_text(recording->torch);
    rig_json_add_text(row, "recorded_torch", releases);
    cJSON_AddBoolToObject(row, "has_history", !recording->state_only);
    cJSON_AddBoolToObject(row, "complete", rig_history_is_complete(recording));
    rig_json_add_recording_facts(row, trace);
    rig_json_add_count(row, "events", trace->events.count);
    rig_json_add_count(row, "allocations", summary->allocations);
    rig_json_add_count(row, "inherited_blocks", trace->inherited);
    rig_json_add_count(row, "unmatched_frees", recording->unmatched_frees);
    rig_json_add_count(row, "late_frees", summary->counts[RIG_EVENT_FREE_LATE]);
    rig_json_add_count(row, "flushes", summary->counts[RIG_EVENT_FLUSH]);
    cJSON_AddBoolToObject(row, "flushes_guessed", recording->flushes_guessed);
    rig_json_add_count(row, "steps", summary->counts[RIG_EVENT_STEP]);
    rig_json_add_count(row, "streams", rig_count_named_streams(trace));
    rig_json_add_count(row, "threads", summary->threads);
    rig_json_add_count(row, "private_pools", summary->pools - 1);
    rig_json_add_count(row, "stacks", rig_stacks_count(trace->stacks) - 1);
    rig_json_add_count(row, "peak_live_bytes", summary->peak_live_bytes);
    rig_json_add_count(row, "peak_requested_bytes", recording->peak_requested_bytes);
    rig_json_add_count(row, "peak_reserved_bytes", recording->peak_reserved_bytes);
    rig_json_add_count(row, "final_live_bytes", final->live_bytes);
    rig_json_add_count(row, "final_reserved_bytes", final->reserved_bytes);
    rig_json_add_recorded_oom(row, trace);
}

static void add_bytes(rig_table *table, const char *name, uint64_t bytes) {
    g_autofree char *text =
        g_strdup_printf("%s (%s bytes)", rig_size_text(bytes).text, rig_count_text(bytes).text);
    if (bytes != RIG_UNKNOWN)
        rig_table_add(table, name, text);
}

static void add_count_above(rig_table *table, const char *name, uint64_t count, uint64_t usual) {
    if (count > usual)
        rig_table_add(table, name, rig_count_text(count).text);
}

static const char *describe_history(const rig_recording *recording) {
    if (recording->state_only)
        return "none: the state alone";
    if (recording->ends_early)
        return recording->starts_late ? "starts mid-run, and ends early: it was cut short"
                                      : "ends early: it was cut short";
    return recording->starts_late ? "starts mid-run" : "complete";
}

static void describe(const rig_trace *trace, const final_state *final, GString *text) {
    const rig_recording *recording = &trace->recording;
    const rig_summary *summary = &trace->summary;
    g_autoptr(rig_table) table = rig_table_new("ll");
    rig_table_add(table, "format", trace->format);
    if (recording->allocator)
        rig_table_add(table, "recorded with", recording->allocator);
    g_autofree char *releases = rig_releases_text(recording->torch);
    if (releases)
        rig_table_add(table, "PyTorch", releases);
    if (recording->program)
        rig_table_add(table, "program", recording->program);
    rig_table_add(table, "history", describe_history(recording));
    if (!recording->state_only) {
        rig_table_add(table, "allocations", rig_count_text(summary->allocations).text);
        add_bytes(table, "peak requested", recording->peak_requested_bytes);
        add_bytes(table, "peak reserved", recording->peak_reserved_bytes);
    }
    add_bytes(table, "live at the end", final->live_bytes);
    add_bytes(table, "reserved at the end", final->reserved_bytes);
    add_count_above(table, recording->state_only ? "live blocks" : "older blocks", trace->inherited,
                    0);
    add_count_above(table, "frees of unknown blocks", recording->unmatched_frees, 0);
    add_count_above(table, "late frees", summary->counts[RIG_EVENT_FREE_LATE], 0);
    add_count_above(table, recording->flushes_guessed ? "cache flushes (guessed)" : "cache flushes",
                    summary->counts[RIG_EVENT_FLUSH], 0);
    add_count_above(table, "steps", summary->counts[RIG_EVENT_STEP], 0);
    add_count_above(table, "streams", rig_count_named_streams(trace), 1);
    add_count_above(table, "threads", summary->threads, 1);
    add_count_above(table, "private pools", summary->pools - 1, 0);
    if (summary->fatal_event != RIG_NO_EVENT)
        add_bytes(table, "out of memory asking for",
                  trace->events.items[summary->fatal_event].bytes);

    rig_describe_trace_name(trace, text);
    g_string_append_c(text, '\n');
    rig_table_render(table, "  ", text);
    if (summary->fatal_event != RIG_NO_EVENT)
        rig_describe_stack(trace, summary->fatal_event, "    ", text);
}

static bool show_trace(const rig_trace *trace, void *document, GError **error) {
    final_state final = final_state_of(trace);
    add_row(document, trace, &final);
    g_autoptr(GString) text = g_string_new(NULL);
    describe(trace, &final, text);
    return rig_show(text->str, error);
}

static int run(const char *const *operands, GError **error) {
    g_autoptr(cJSON) document = rig_document_new("info", NULL, 0);
    return rig_check_json_argument(operands, error) &&
                   rig_visit_traces(operands, false, show_trace, document, error) &&
                   rig_save(document, error)
               ? RIG_EXIT_DONE
               : RIG_EXIT_ERROR;
}

const rig_command rig_info_command = {
    .name = "info",
    .operands = "TRACE...",
    .summary = "Show what a trace itself says",
    .min_operands = 1,
    .max_operands = G_MAXUINT,
    .options = {rig_trace_options, rig_release_options, rig_json_options},
    .run = run,
};
