#include "report/dry_run_view.h"

static void add_card(cJSON *row, const rig_dry_run_setup *setup) {
    rig_json_add_text(row, "card", setup->card->name);
    cJSON_AddTrueToObject(row, "simulated");
    rig_json_add_count(row, "gpu_memory_bytes", setup->total_bytes);
    rig_json_add_count(row, "overhead_bytes", setup->overhead_bytes);
}

static void add_verdict(cJSON *row, bool out_of_memory, rig_certainty certainty) {
    if (out_of_memory || certainty != RIG_UNSURE)
        cJSON_AddBoolToObject(row, "fits", !out_of_memory);
    else
        cJSON_AddNullToObject(row, "fits");
    rig_json_add_text(row, "certainty", rig_certainty_name(certainty));
}

static void add_grounds(cJSON *row, const rig_gpu_use *use) {
    cJSON *reads = cJSON_AddArrayToObject(row, "reads");
    for (unsigned i = 0; i < use->reads->len; i++) {
        const rig_read *read = use->reads->pdata[i];
        cJSON *item = rig_json_frame(&(rig_frame){read->file, read->function, read->line});
        rig_json_add_text(item, "kind", read->kind->name);
        cJSON_AddItemToArray(reads, item);
    }
    cJSON *estimates = cJSON_AddArrayToObject(row, "estimates");
    for (unsigned i = 0; i < use->estimates->len; i++)
        cJSON_AddItemToArray(estimates, cJSON_CreateString(use->estimates->pdata[i]));
    cJSON_AddBoolToObject(row, "stopped", use->stopped_after_steps > 0);
}

void rig_add_dry_run_rows(cJSON *document, const rig_dry_run_setup *setup,
                          const rig_dry_run_result *result) {
    for (unsigned i = 0; i < result->uses->len; i++) {
        const rig_gpu_use *use = result->uses->pdata[i];
        const rig_trace *trace = use->trace;
        cJSON *row = rig_document_add_row(document, trace);
        add_card(row, setup);
        cJSON_AddNumberToObject(row, "gpu", use->gpu);
        cJSON_AddNumberToObject(row, "pid", use->pid);
        rig_json_add_count(row, "rank", use->rank < 0 ? RIG_UNKNOWN : (uint64_t)use->rank);
        rig_json_add_text(row, "pytorch", use->pytorch);
        rig_json_add_count(row, "peak_live_bytes", trace->summary.peak_live_bytes);
        rig_json_add_count(row, "peak_requested_bytes", trace->recording.peak_requested_bytes);
        rig_json_add_count(row, "peak_reserved_bytes", trace->recording.peak_reserved_bytes);
        rig_json_add_count(row, "peak_used_bytes", use->peak_used_bytes);
        add_verdict(row, use->out_of_memory, use->certainty);
        add_grounds(row, use);
        rig_json_add_count(row, "steps", trace->summary.counts[RIG_EVENT_STEP]);
        cJSON_AddNumberToObject(row, "exit_status", result->status);
    }
}

void rig_add_fit_row(cJSON *document, const rig_dry_run_setup *setup,
                     const rig_fit_result *result) {
    const rig_gpu_use *first = result->run.uses->pdata[0];
    cJSON *row = rig_document_add_row(document, NULL);
    rig_json_add_text(row, "trace", first->trace->label);
    add_card(row, setup);
    rig_json_add_count(row, "largest", result->largest);
    rig_json_add_text(row, "certainty", rig_certainty_name(result->certainty));
    add_grounds(row, first);
    cJSON *tries = cJSON_AddArrayToObject(row, "tries");
    for (size_t i = 0; i < result->tries.count; i++) {
        const rig_try *each = &result->tries.items[i];
        cJSON *item = cJSON_CreateObject();
        rig_json_add_count(item, "value", each->value);
        add_verdict(item, each->out_of_memory, each->certainty);
        rig_json_add_count(item, "peak_live_bytes", each->peak_live_bytes);
        rig_json_add_count(item, "peak_requested_bytes", each->peak_requested_bytes);
        rig_json_add_count(item, "peak_reserved_bytes", each->peak_reserved_bytes);
        rig_json_add_count(item, "peak_used_bytes", each->peak_used_bytes);
        cJSON_AddItemToArray(tries, item);
    }
}
