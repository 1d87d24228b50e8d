#include "report/run_row.h"

#include "report/release_view.h"

static void add_fragmentation(cJSON *row, const rig_outcome *outcome) {
    cJSON *object = cJSON_AddObjectToObject(row, "fragmentation");
    rig_json_add_real(object, "waste",
                      rig_waste(outcome->peak.requested_bytes, outcome->peak.reserved_bytes));
    rig_json_add_real(object, "internal", outcome->at_peak.internal);
    rig_json_add_real(object, "external", outcome->at_peak.external);
    rig_json_add_count(object, "stranded_bytes", outcome->at_peak.stranded_bytes);
    rig_json_add_real(object, "max_internal", outcome->worst.internal);
    rig_json_add_real(object, "max_external", outcome->worst.external);
    rig_json_add_count(object, "max_stranded_bytes", outcome->worst.stranded_bytes);
}

static void add_driver(cJSON *row, const rig_outcome *outcome) {
    cJSON *object = cJSON_AddObjectToObject(row, "driver");
    rig_json_add_count(object, "calls", outcome->driver.calls);
    rig_json_add_count(object, "page_moves", outcome->driver.page_moves);
    rig_json_add_count(object, "retries", outcome->figures.retries);
    rig_json_add_real(object, "estimated_seconds", outcome->driver.estimated_seconds);
}

static void add_system(cJSON *row, const rig_job *job, const rig_system_usage *system) {
    bool host = job->target->driver->host_memory;
    rig_json_add_count(row, "peak_resident_bytes", host ? system->peak_used_bytes : RIG_UNKNOWN);
    rig_json_add_count(row, "final_resident_bytes", host ? system->used_bytes : RIG_UNKNOWN);
    rig_json_add_count(row, "page_faults", system->page_faults);
    rig_json_add_count(row, "peak_driver_used_bytes", host ? RIG_UNKNOWN : system->peak_used_bytes);
}

/* Adds null and returns NULL if there is no such event. */
static cJSON *add_failed_request(cJSON *row, const char *key, const rig_trace *trace,
                                 size_t event) {
    if (event == RIG_NO_EVENT) {
        cJSON_AddNullToObject(row, key);
        return NULL;
    }
    cJSON *object = cJSON_AddObjectToObject(row, key);
    rig_json_add_count(object, "event", event);
    rig_json_add_count(object, "bytes", trace->events.items[event].bytes);
    rig_json_add_stack(object, "stack", trace, event);
    return object;
}

static void add_oom(cJSON *row, const rig_trace *trace, const rig_outcome *outcome) {
    cJSON *object = add_failed_request(row, "oom", trace, outcome->oom_event);
    if (!object)
        return;
    rig_json_add_count(object, "live_bytes", outcome->now.live_bytes);
    rig_json_add_count(object, "requested_bytes", outcome->now.requested_bytes);
    rig_json_add_count(object, "allocated_bytes", outcome->now.allocated_bytes);
    rig_json_add_count(object, "reserved_bytes", outcome->now.reserved_bytes);
    rig_json_add_count(object, "outside_bytes", outcome->driver.outside_bytes);
    rig_json_add_count(object, "largest_free_bytes", outcome->figures.largest_free_bytes);
}

void rig_json_add_recorded_oom(cJSON *row, const rig_trace *trace) {
    cJSON *object = add_failed_request(row, "recorded_oom", trace, trace->summary.fatal_event);
    if (!object)
        return;
    const rig_recorded_failure *failure = &trace->recording.failure;
    rig_json_add_count(object, "reserved_bytes", failure->reserved_bytes);
    rig_json_add_count(object, "device_free_bytes", failure->device_free_bytes);
    cJSON_AddBoolToObject(object, "software_cap", failure->cap_bytes != 0);
}

void rig_json_add_recording_facts(cJSON *row, const rig_trace *trace) {
    rig_json_add_text(row, "program", trace->recording.program);
    cJSON_AddBoolToObject(row, "ends_early", trace->recording.ends_early);
    cJSON_AddBoolToObject(row, "dry_run", trace->recording.dry_run);
    cJSON_AddBoolToObject(row, "may_diverge", trace->recording.may_diverge);
}

cJSON *rig_add_run_row(cJSON *document, const rig_job *job, const rig_evaluation *evaluation) {
    const rig_trace *trace = job->trace;
    const rig_outcome *outcome = &evaluation->outcome;
    cJSON *row = rig_document_add_row(document, trace);
    rig_json_add_hex(row, "trace_hash", trace->summary.hash);
    rig_json_add_recording_facts(row, trace);
    rig_json_add_text(row, "allocator", job->allocator->text);
    rig_json_add_release(row, job);
    rig_json_add_text(row, "target", job->target->text);
    cJSON_AddBoolToObject(row, "simulated", job->target->driver->simulated);
    rig_json_add_text(row, "kind", rig_allocator_kind_name(job->allocator->table.kind));
    rig_json_add_text(row, "start", outcome->restored ? "recorded" : "empty");
    rig_json_add_count(row, "limit_bytes", rig_bounds_bytes(&job->bounds));
    rig_json_add_count(row, "allocations", trace->summary.allocations);
    rig_json_add_count(row, "peak_live_bytes", outcome->peak.live_bytes);
    rig_json_add_count(row, "peak_requested_bytes", outcome->peak.requested_bytes);
    rig_json_add_count(row, "peak_allocated_bytes", outcome->peak.allocated_bytes);
    rig_json_add_count(row, "peak_reserved_bytes", outcome->peak.reserved_bytes);
    rig_json_add_count(row, "final_reserved_bytes", outcome->now.reserved_bytes);
    rig_json_add_count(row, "peak_outside_bytes", outcome->driver.peak_outside_bytes);
    rig_json_add_count(row, "recorded_peak_reserved_bytes", trace->recording.peak_reserved_bytes);
    rig_json_add_count(row, "empty_start_peak_reserved_bytes",
                       evaluation->empty_start_reserved_bytes);
    add_system(row, job, &outcome->system);
    add_fragmentation(row, outcome);
    add_driver(row, outcome);
    rig_json_add_real(cJSON_AddObjectToObject(row, "throughput"), "events_per_second",
                      evaluation->events_per_second);
    if (evaluation->fit == RIG_FIT_UNKNOWN)
        cJSON_AddNullToObject(row, "fits");
    else
        cJSON_AddBoolToObject(row, "fits", evaluation->fit == RIG_FITS);
    add_oom(row, trace, outcome);
    rig_json_add_text(row, "crash",
                      evaluation->ending.kind == RIG_FINISHED ? NULL : evaluation->ending.text);
    rig_json_add_recorded_oom(row, trace);
    return row;
}
