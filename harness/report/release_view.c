#include "report/release_view.h"

#include "replay/shim.h"

void rig_json_add_release_name(cJSON *row, const char *key, unsigned release) {
    torch_release_text name = torch_release_name(release);
    rig_json_add_text(row, key, release ? name.text : NULL);
}

void rig_json_add_release(cJSON *row, const rig_job *job) {
    g_autofree char *doubt = rig_job_doubt(job);
    const char *real = rig_shim_torch_version(job->allocator);
    rig_json_add_release_name(row, "torch_release",
                              real ? torch_release_parse(real) : rig_job_release(job));
    rig_json_add_text(row, "unsure", doubt);
}

void rig_describe_release(const rig_trace *trace, unsigned release, GString *text) {
    rig_releases recorded = trace->recording.torch;
    unsigned wanted = rig_trace_release(trace);
    g_string_append_printf(text, "The model follows PyTorch %s", torch_release_name(release).text);
    if (release != wanted && release == CLAMP(wanted, TORCH_OLDEST, TORCH_NEWEST))
        g_string_append_printf(text, ", the nearest to %s that it knows",
                               torch_release_name(wanted).text);
    else if (release != wanted)
        g_string_append_printf(text, ", not %s", torch_release_name(wanted).text);
    else if (rig_chosen_release())
        g_string_append(text, ", as asked");
    else if (!recorded.first)
        g_string_append(text, ", the newest; --torch names another");
    else if (recorded.first < recorded.last)
        g_string_append_printf(text, "; the trace is of %s to %s",
                               torch_release_name(recorded.first).text,
                               torch_release_name(recorded.last).text);
    else
        g_string_append(text, ", the trace's");
    g_string_append_c(text, '.');
}

void rig_describe_releases(const rig_job *jobs, size_t count, GString *text) {
    unsigned first = 0;
    for (size_t i = 0; i < count; i++) {
        unsigned release = rig_job_release(&jobs[i]);
        if (!release || release == first)
            continue;
        if (first || !rig_is_torch_model(&jobs[i].allocator->table)) {
            g_string_append_printf(text, "  %s follows PyTorch %s.\n", jobs[i].allocator->text,
                                   torch_release_name(release).text);
            continue;
        }
        first = release;
        g_string_append(text, "  ");
        rig_describe_release(jobs[i].trace, release, text);
        g_string_append_c(text, '\n');
    }
    g_autofree char *doubt = first ? rig_trace_doubt(jobs[0].trace) : NULL;
    if (doubt)
        g_string_append_printf(text, "  %s\n", doubt);
}
