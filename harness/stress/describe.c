#include "stress/describe.h"

#include "base/table.h"
#include "base/text.h"
#include "replay/release.h"

enum { MOST_STEPS_SHOWN = 16 };

static bool failed(const rig_stress_row *row) {
    return row->result.found.finding.kind != RIG_FOUND_NOTHING;
}

static double waste_of(const rig_stress_row *row) {
    return rig_waste(row->result.peak.requested_bytes, row->result.peak.reserved_bytes);
}

static cJSON *saved_trace_json(const rig_stress_row *row) {
    cJSON *json = cJSON_CreateObject();
    rig_json_add_text(json, "file", row->path);
    rig_json_add_text(json, "command", row->command);
    rig_json_add_count(json, "events", row->result.found.draft.count);
    return json;
}

static cJSON *finding_json(const rig_stress_row *row) {
    const rig_case *found = &row->result.found;
    cJSON *json = saved_trace_json(row);
    rig_json_add_text(json, "kind", rig_finding_name(found->finding.kind));
    rig_json_add_text(json, "message", found->finding.text);
    rig_json_add_text(json, "call", found->finding.call);
    rig_json_add_count(json, "event", found->finding.event);
    rig_json_add_text(json, "load", row->result.load);
    rig_json_add_count(json, "events_before_shrinking", row->result.first_events);
    cJSON_AddBoolToObject(json, "threaded", found->trial.threaded);
    cJSON_AddBoolToObject(json, "repeats", found->repeats);
    rig_fault fault = found->trial.fault;
    cJSON *fault_json = fault.call ? cJSON_CreateObject() : cJSON_CreateNull();
    cJSON_AddItemToObject(json, "fault", fault_json);
    if (fault.call) {
        rig_json_add_count(fault_json, "call", fault.call);
        cJSON_AddBoolToObject(fault_json, "lasting", fault.lasting);
    }
    return json;
}

static cJSON *worst_json(const rig_stress_row *row) {
    cJSON *json = saved_trace_json(row);
    rig_json_add_real(json, "waste", waste_of(row));
    rig_json_add_count(json, "peak_requested_bytes", row->result.peak.requested_bytes);
    rig_json_add_count(json, "peak_reserved_bytes", row->result.peak.reserved_bytes);
    return json;
}

void rig_add_stress_row(cJSON *document, const rig_stress_row *row, const char *target,
                        bool searched) {
    const rig_campaign_result *result = &row->result;
    cJSON *json = rig_document_add_row(document, NULL);
    rig_json_add_text(json, "allocator", row->allocator->text);
    unsigned release = rig_job_release(&(rig_job){.allocator = row->allocator});
    torch_release_text name = torch_release_name(release);
    rig_json_add_text(json, "torch_release", release ? name.text : NULL);
    rig_json_add_text(json, "target", target);
    rig_json_add_text(json, "kind", rig_allocator_kind_name(row->allocator->table.kind));
    cJSON_AddBoolToObject(json, "passed", !failed(row));
    rig_json_add_count(json, "cases", result->cases);
    rig_json_add_count(json, "events", result->events);
    rig_json_add_count(json, "threaded_events", result->threaded_events);
    rig_json_add_count(json, "refused_requests", result->refused_requests);
    rig_json_add_count(json, "fault_runs", result->fault_runs);
    rig_json_add_real(json, "seconds", result->seconds);
    cJSON_AddItemToObject(json, "finding", failed(row) ? finding_json(row) : cJSON_CreateNull());
    cJSON_AddItemToObject(json, "worst",
                          searched && !failed(row) ? worst_json(row) : cJSON_CreateNull());
}

void rig_describe_finding(const rig_finding *finding, rig_fault fault, GString *text) {
    g_string_append_printf(text, "%s", rig_finding_name(finding->kind));
    if (finding->call)
        g_string_append_printf(text, " in `%s`", finding->call);
    if (finding->event != RIG_NO_EVENT)
        g_string_append_printf(text, " at event %zu", finding->event);
    if (fault.call)
        g_string_append_printf(text, ", with driver call %" G_GUINT64_FORMAT "%s refused",
                               fault.call, fault.lasting ? " and all later ones" : "");
    g_string_append_printf(text, ": %s", finding->text);
}

static void describe_step(const rig_step *step, uint32_t name, GString *text) {
    static const char *const verbs[RIG_EVENT_KINDS] = {
        [RIG_EVENT_ALLOC] = "allocate",
        [RIG_EVENT_FREE] = "free",
        [RIG_EVENT_FREE_LATE] = "late free of",
        [RIG_EVENT_COMPLETE] = "complete the free of",
        [RIG_EVENT_FLUSH] = "flush",
        [RIG_EVENT_RETIRE_POOL] = "retire",
    };
    bool allocates = step->kind == RIG_EVENT_ALLOC;
    g_string_append(text, verbs[step->kind]);
    if (rig_event_has_slot(step->kind))
        g_string_append_printf(text, " %c", 'A' + name);
    if (allocates)
        g_string_append_printf(text, ", %s byte%s", rig_count_text(step->bytes).text,
                               step->bytes == 1 ? "" : "s");
    if (step->alignment_bits)
        g_string_append_printf(text, ", aligned to %u", 1U << step->alignment_bits);
    if ((allocates && step->stream) || step->kind == RIG_EVENT_FREE_LATE)
        g_string_append_printf(text, ", stream %u", step->stream);
    if ((allocates && step->pool) || step->kind == RIG_EVENT_RETIRE_POOL)
        g_string_append_printf(text, "%s pool %u", allocates ? "," : "", step->pool);
    if (step->thread)
        g_string_append_printf(text, ", thread %u", step->thread);
}

/* Blocks are lettered in the order of their allocation. */
static void describe_steps(const rig_draft *draft, GString *text) {
    uint32_t blocks[MOST_STEPS_SHOWN];
    uint32_t known = 0;
    for (size_t i = 0; i < draft->count; i++) {
        const rig_step *step = &draft->items[i];
        if (step->kind == RIG_EVENT_ALLOC)
            blocks[known++] = step->block;
        uint32_t name = 0;
        while (name < known && blocks[name] != step->block)
            name++;
        g_string_append_printf(text, "  %4zu  ", i);
        describe_step(step, name, text);
        g_string_append_c(text, '\n');
    }
}

static void describe_failure(const rig_stress_row *row, GString *text) {
    const rig_case *found = &row->result.found;
    g_string_append_printf(text, "\n%s: ", row->allocator->text);
    rig_describe_finding(&found->finding, found->trial.fault, text);
    if (!row->result.first_events && found->trial.original) {
        g_string_append_printf(text, ".\n  %s showed it.\n", row->path);
        return;
    }
    g_string_append_printf(
        text, ".\n  The %s load showed it. Shrunk from %s events to %s%c\n", row->result.load,
        rig_count_text(row->result.first_events).text, rig_count_text(found->draft.count).text,
        found->draft.count && found->draft.count <= MOST_STEPS_SHOWN ? ':' : '.');
    if (found->draft.count <= MOST_STEPS_SHOWN)
        describe_steps(&found->draft, text);
    if (found->trial.threaded)
        g_string_append(text,
                        "  It needs threads that run at once, so it may not show each time.\n");
    else if (!found->repeats)
        g_string_append(text,
                        "  It did not show again by itself: it may depend on chance, or on "
                        "what earlier\n  instances left behind. The same --seed repeats those.\n");
    else if (found->finding.event == RIG_NO_EVENT && found->draft.count)
        g_string_append(text, "  After the last event, the checker frees what is live, flushes, "
                              "allocates and destroys.\n");
    g_string_append_printf(text, "  Replay it with\n    %s\n", row->command);
}

static void tabulate_campaigns(const rig_stress_row *rows, size_t count, GString *text) {
    g_autoptr(rig_table) table = rig_table_new("lrrrrrl");
    rig_table_add(table, "allocator", "events", "on threads", "refused", "fault runs", "time",
                  "result");
    for (const rig_stress_row *row = rows; row < rows + count; row++) {
        const rig_campaign_result *result = &row->result;
        g_autofree char *verdict =
            failed(row)
                ? g_strconcat("FAILED: ", rig_finding_name(result->found.finding.kind), NULL)
                : g_strdup("passed");
        rig_table_add(table, row->allocator->text, rig_count_text(result->events).text,
                      rig_count_text(result->threaded_events).text,
                      rig_count_text(result->refused_requests).text,
                      rig_count_text(result->fault_runs).text,
                      rig_duration_text(result->seconds).text, verdict);
    }
    rig_table_render(table, "  ", text);
}

static void tabulate_searches(const rig_stress_row *rows, size_t count, GString *text) {
    g_autoptr(rig_table) table = rig_table_new("lrrrr");
    rig_table_add(table, "allocator", "worst waste", "requested", "reserved", "events");
    for (const rig_stress_row *row = rows; row < rows + count; row++) {
        const rig_campaign_result *result = &row->result;
        if (failed(row))
            rig_table_add(table, row->allocator->text, "FAILED", "-", "-", "-");
        else
            rig_table_add(table, row->allocator->text, rig_percent_text(waste_of(row)).text,
                          rig_size_text(result->peak.requested_bytes).text,
                          rig_size_text(result->peak.reserved_bytes).text,
                          rig_count_text(result->found.draft.count).text);
    }
    rig_table_render(table, "  ", text);
    const char *heading = "\nReplay a worst case with\n";
    for (const rig_stress_row *row = rows; row < rows + count; row++) {
        if (!failed(row)) {
            g_string_append_printf(text, "%s    %s\n", heading, row->command);
            heading = "";
        }
    }
}

void rig_describe_stress(const rig_stress_row *rows, size_t count, bool searched, GString *text) {
    (searched ? tabulate_searches : tabulate_campaigns)(rows, count, text);
    for (const rig_stress_row *row = rows; row < rows + count; row++) {
        if (failed(row))
            describe_failure(row, text);
    }
}
