/* How a result says which PyTorch the `torch` model followed. */
#ifndef ALLOCRIG_REPORT_RELEASE_VIEW_H
#define ALLOCRIG_REPORT_RELEASE_VIEW_H

#include "replay/release.h"
#include "results/json.h"

/* Adds the release as text, or null for 0. */
void rig_json_add_release_name(cJSON *row, const char *key, unsigned release);
/* Adds `torch_release` and `unsure`. Both are null unless the job is the model's. */
void rig_json_add_release(cJSON *row, const rig_job *job);

/* Appends a sentence, with no line end, that names the release and says why it is that one. */
void rig_describe_release(const rig_trace *trace, unsigned release, GString *text);
/* Appends indented lines for jobs of one trace. */
void rig_describe_releases(const rig_job *jobs, size_t count, GString *text);

#endif
