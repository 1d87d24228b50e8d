/* The data of one trace's section of the page. */
#include "analysis/picture/timeline.h"
#include "report/diagnosis_view.h"
#include "report/page/drawings.h"
#include "report/page/page.h"
#include "report/run_row.h"
#include "report/tuning_view.h"

/* For all the timelines of a page. */
enum { MOST_COLUMNS = 700, PAGE_COLUMNS = 24000 };
/* Tuning replays a trace hundreds of times, which a longer one leaves to the command for that. */
enum { MOST_TUNED_EVENTS = 4000000 };

/* Takes the row that a view has just added to a scratch document. */
static cJSON *take_row(cJSON *document) {
    return cJSON_DetachItemFromArray(cJSON_GetObjectItem(document, "results"), 0);
}

static bool add_run(cJSON *runs, const rig_job *job, size_t columns, bool *pictured,
                    GError **error) {
    rig_evaluation evaluation;
    if (!rig_evaluate(job, &evaluation, error))
        return false;
    g_autoptr(cJSON) scratch = rig_document_new("run", NULL, 0);
    rig_add_run_row(scratch, job, &evaluation);
    cJSON *run = take_row(scratch);
    cJSON_AddItemToArray(runs, run);
    *pictured = rig_can_picture(job, &evaluation);
    if (!*pictured)
        return true;

    g_auto(rig_timeline) timeline = {0};
    if (!rig_timeline_make(job, columns, &timeline, error))
        return false;
    rig_json_add_count(run, "planned_columns", timeline.planned_columns);
    cJSON *array = cJSON_AddArrayToObject(run, "columns");
    for (size_t i = 0; i < timeline.columns.count; i++) {
        const rig_usage *usage = &timeline.columns.items[i];
        double tuple[] = {(double)usage->requested_bytes, (double)usage->allocated_bytes,
                          (double)usage->reserved_bytes};
        rig_page_add_tuple(array, tuple, G_N_ELEMENTS(tuple));
    }
    return true;
}

static bool add_tuning(cJSON *section, const rig_job *job, const rig_bounds_request *request,
                       GError **error) {
    const rig_trace *trace = job->trace;
    if (trace->recording.state_only || trace->device < 0 ||
        strcmp(job->allocator->table.name, "torch") != 0)
        return true;
    cJSON *object = cJSON_AddObjectToObject(section, "tuning");
    if (trace->events.count > MOST_TUNED_EVENTS) {
        rig_json_add_text(object, "headline",
                          "This trace is long, so run allocrig tune for the best setting.");
        return true;
    }
    g_autoptr(rig_tuning) tuning = rig_tune(&trace, 1, request, error);
    if (!tuning)
        return false;
    g_autofree char *headline = rig_tuning_headline(tuning);
    g_autofree char *line = tuning->best && tuning->best != tuning->recorded
                                ? rig_export_line(tuning->best->conf)
                                : NULL;
    rig_json_add_text(object, "headline", headline);
    rig_json_add_text(object, "line", line);
    return true;
}

/* Returns the event before which the segments are worth seeing, or RIG_NO_EVENT on an error. */
static size_t add_diagnosis(cJSON *section, const rig_job *job, const rig_bounds_request *request,
                            GError **error) {
    bool simulated =
        job->target->driver->simulated && !(job->allocator->table.flags & RIG_NO_MEMORY);
    g_autoptr(rig_diagnosis) diagnosis =
        rig_diagnose(job->trace, simulated ? job->allocator : NULL, simulated ? job->target : NULL,
                     request, error);
    if (!diagnosis)
        return RIG_NO_EVENT;
    g_autoptr(cJSON) scratch = rig_document_new("diagnose", NULL, 0);
    rig_add_diagnosis_row(scratch, job->trace, diagnosis);
    cJSON_AddItemToObject(section, "diagnosis", take_row(scratch));
    return (diagnosis->out_of_memory ? diagnosis->failure : diagnosis->peak).split.event;
}

bool rig_page_add_trace(cJSON *page, const rig_job *jobs, size_t job_count,
                        const rig_bounds_request *request, size_t share, GError **error) {
    const rig_trace *trace = jobs[0].trace;
    cJSON *section = cJSON_CreateObject();
    cJSON_AddItemToArray(cJSON_GetObjectItem(page, "traces"), section);
    g_autoptr(GString) name = g_string_new(NULL);
    rig_describe_trace_name(trace, name);
    rig_json_add_text(section, "name", name->str);
    rig_json_add_count(section, "first_event", trace->inherited);
    rig_json_add_count(section, "end_event", trace->events.count);
    size_t layout_event = add_diagnosis(section, &jobs[0], request, error);
    if (layout_event == RIG_NO_EVENT || !add_tuning(section, &jobs[0], request, error))
        return false;

    cJSON *runs = cJSON_AddArrayToObject(section, "runs");
    size_t columns = CLAMP(PAGE_COLUMNS / (share * job_count), 20, MOST_COLUMNS);
    const rig_job *mapped = trace->recording.state_only ? &jobs[0] : NULL;
    for (size_t i = 0; i < job_count && !trace->recording.state_only; i++) {
        bool pictured = false;
        if (!add_run(runs, &jobs[i], columns, &pictured, error))
            return false;
        mapped = mapped || !pictured ? mapped : &jobs[i];
    }
    rig_json_add_text(section, "mapped", mapped ? mapped->allocator->text : NULL);
    return !mapped || rig_page_add_drawings(section, mapped, layout_event, share, error);
}
