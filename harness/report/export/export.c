#include "report/export/export.h"

#include "analysis/picture/timeline.h"
#include "base/output.h"
#include "report/export/writer.h"

struct rig_export {
    const rig_export_writer *writer;
    rig_export_state *state;
    rig_output output;
};

static const rig_export_writer *writer_for(const char *path) {
    static const rig_export_writer *const writers[] = {&rig_perfetto_writer, &rig_snapshot_writer};
    g_autofree char *lower = g_ascii_strdown(path, -1);
    for (size_t i = 0; i < G_N_ELEMENTS(writers); i++) {
        for (const char *const *ending = writers[i]->endings; *ending; ending++) {
            if (g_str_has_suffix(lower, *ending))
                return writers[i];
        }
    }
    return NULL;
}

rig_export *rig_export_open(const char *path, GError **error) {
    g_autoptr(rig_export) export = g_new0(rig_export, 1);
    export->writer = writer_for(path);
    if (!export->writer) {
        rig_bad_input(error,
                      "%s: end the name with .json for Perfetto, or .pickle for PyTorch's viewer",
                      path);
        return NULL;
    }
    if (!rig_output_open(&export->output, path, error))
        return NULL;
    export->state = export->writer->begin(export->output.stream);
    return g_steal_pointer(&export);
}

bool rig_export_add(rig_export *export, const rig_job *job, const rig_evaluation *evaluation,
                    GError **error) {
    if (evaluation->ending.kind != RIG_FINISHED)
        return rig_bad_input(error, "%s cannot be exported: it %s", job->allocator->text,
                             evaluation->ending.text);
    if (!rig_can_picture(job, evaluation))
        return rig_bad_input(error,
                             "%s on %s cannot be exported: that takes an allocator that manages "
                             "memory, on a simulated target",
                             job->allocator->text, job->target->text);
    return export->writer->add(export->state, job, error);
}

bool rig_export_commit(rig_export *export, GError **error) {
    export->writer->end(g_steal_pointer(&export->state));
    return rig_output_commit(&export->output, error);
}

void rig_export_free(rig_export *export) {
    if (export->state)
        export->writer->end(export->state);
    rig_output_close(&export->output);
    g_free(export);
}
