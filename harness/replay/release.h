/* Which release of PyTorch the `torch` and `mps` models follow. Releases are numbered as in
 * torch/releases.h.
 */
#ifndef ALLOCRIG_REPLAY_RELEASE_H
#define ALLOCRIG_REPLAY_RELEASE_H

#include "replay/replay.h"
#include "torch/releases.h"

/* Makes a release count before any trace's, in the whole process. Call it before parsing specs. */
void rig_choose_release(unsigned release);
/* Returns 0 if there is none. */
unsigned rig_chosen_release(void);

/* Returns the chosen release, or else the last that the trace allows, or else the newest. It may be
 * one that the model does not know. `trace` may be NULL. */
unsigned rig_trace_release(const rig_trace *trace);

bool rig_is_torch_model(const rig_allocator_table *table);
/* True of `mps` too. A "model" below is either. */
bool rig_follows_releases(const rig_allocator_table *table);

/* Returns the first release from `release` on that accepts a model's settings. */
unsigned rig_first_release_for(const rig_allocator_spec *spec, unsigned release);

/* Fails if a model's spec names no release of its own, and the chosen one refuses its settings. */
bool rig_suits_chosen_release(const rig_allocator_spec *spec, GError **error);

/* Returns the release that a job follows, or 0 if its allocator is no model: the job's own,
 * the spec's, or the trace's. That of a CUDA trace means nothing to `mps`. Settings that came in
 * later move it on to the first that has them. */
unsigned rig_job_release(const rig_job *job);

/* Returns a copy of a model's values that names a release. `name` must outlive it. */
rig_value *rig_values_for_release(const rig_allocator_spec *spec, const torch_release_text *name);

/* Returns the PYTORCH_CUDA_ALLOC_CONF of a `torch` spec. */
char *rig_torch_conf(const rig_allocator_spec *spec);

/* Returns NULL, or a sentence that says why the model cannot be sure of a trace: it was recorded
 * under options that the model does not know. */
char *rig_trace_doubt(const rig_trace *trace);
/* The same, but NULL for any job but the model's. */
char *rig_job_doubt(const rig_job *job);

#endif
