#include "replay/verify.h"
#include "base/text.h"
#include "cli/shared.h"
#include "report/release_view.h"
#include "report/run_row.h"

#include <inttypes.h>

typedef struct {
    cJSON *document;
    bool all_right;
} verify_state;

static rig_allocator_spec *model_for(const rig_trace *trace, GError **error) {
    if (rig_arguments.allocators && rig_arguments.allocators[1]) {
        rig_bad_input(error, "verify checks one allocator at a time");
        return NULL;
    }
    if (rig_arguments.allocators)
        return rig_allocator_spec_parse(rig_arguments.allocators[0], error);
    rig_allocator_spec *recorded = rig_recorded_allocator(trace);
    if (!recorded)
        rig_bad_input(error,
                      "%s: there is no model of the allocator that made it; name one with -a",
                      trace->label);
    return recorded;
}

static void add_row(cJSON *document, const rig_trace *trace, const rig_allocator_spec *model,
                    const rig_verification *result) {
    cJSON *row = rig_document_add_row(document, trace);
    rig_json_add_text(row, "allocator", model->text);
    rig_json_add_release(row, &(rig_job){trace, model});
    rig_json_add_count(row, "allocations", trace->summary.allocations);
    rig_json_add_count(row, "wrong_addresses", result->wrong_addresses);
    rig_json_add_text(row, "crash",
                      result->ending.kind == RIG_FINISHED ? NULL : result->ending.text);
    if (result->first_event == RIG_NO_EVENT) {
        cJSON_AddNullToObject(row, "first_difference");
        return;
    }
    cJSON *first = cJSON_AddObjectToObject(row, "first_difference");
    rig_json_add_count(first, "event", result->first_event);
    rig_json_add_count(first, "bytes", trace->events.items[result->first_event].bytes);
    rig_json_add_hex(first, "expected_address", result->expected_address);
    rig_json_add_hex(first, "actual_address", result->actual_address);
    rig_json_add_stack(first, "stack", trace, result->first_event);
}

static rig_short_text address_text(uint64_t address) {
    rig_short_text text = {"a refusal"};
    if (address != RIG_REFUSED)
        g_snprintf(text.text, sizeof text.text, address ? "0x%" PRIx64 : "a cached block", address);
    return text;
}

static void describe(const rig_trace *trace, const rig_allocator_spec *model,
                     const rig_verification *result, GString *text) {
    rig_describe_trace_name(trace, text);
    if (result->ending.kind != RIG_FINISHED) {
        g_string_append_printf(text, ": %s %s\n", model->text, result->ending.text);
        return;
    }
    rig_short_text total = rig_count_text(trace->summary.allocations);
    if (result->first_event == RIG_NO_EVENT) {
        g_string_append_printf(text, ": %s reproduces all %s addresses\n", model->text, total.text);
        return;
    }
    g_string_append_printf(
        text,
        ": %s gets %s of %s addresses wrong\n  first at event %zu, for %s: expected %s, got %s\n",
        model->text, rig_count_text(result->wrong_addresses).text, total.text, result->first_event,
        rig_size_text(trace->events.items[result->first_event].bytes).text,
        address_text(result->expected_address).text, address_text(result->actual_address).text);
    rig_describe_stack(trace, result->first_event, "    ", text);
}

static bool verify_trace(const rig_trace *trace, void *context, GError **error) {
    verify_state *state = context;
    g_autoptr(rig_allocator_spec) model = model_for(trace, error);
    rig_verification result;
    if (!model || !rig_verify(trace, model, &result, error))
        return false;
    state->all_right &= result.wrong_addresses == 0;
    add_row(state->document, trace, model, &result);
    g_autoptr(GString) text = g_string_new(NULL);
    describe(trace, model, &result, text);
    rig_describe_releases(&(rig_job){trace, model}, 1, text);
    return rig_show(text->str, error);
}

static int run(const char *const *operands, GError **error) {
    g_autoptr(cJSON) document = rig_document_new("verify", "sim", 0);
    verify_state state = {document, true};
    if (!rig_check_json_argument(operands, error) ||
        !rig_visit_traces(operands, true, verify_trace, &state, error) ||
        !rig_save(document, error))
        return RIG_EXIT_ERROR;
    return state.all_right ? RIG_EXIT_DONE : RIG_EXIT_CHECK_FAILED;
}

const rig_command rig_verify_command = {
    .name = "verify",
    .operands = "TRACE...",
    .summary = "Check that the model reproduces a recording, address by address",
    .details =
        "It checks the allocator and settings that made the recording, or the one that -a\n"
        "names. The exit status is 1 if any address differs, or a plugin crashes or hangs.\n",
    .min_operands = 1,
    .max_operands = G_MAXUINT,
    .options = {rig_allocator_options, rig_trace_options, rig_release_options, rig_json_options},
    .run = run,
};
