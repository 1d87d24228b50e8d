/* What ties a GPU to the rest of a running program, and a replay has no need of: streams that may
 * be capturing or on another GPU, and other GPUs that read its pages. One thread at a time. */
#ifndef ALLOCRIG_PLUGGABLE_LINKS_H
#define ALLOCRIG_PLUGGABLE_LINKS_H

#include "native/cuda_api.h"
#include "target/driver.h"

typedef struct rig_links rig_links;

/* The null handle is the default stream, and only the context says of which GPU. */
typedef struct {
    rig_cu_stream handle;
    rig_cu_context context;
} rig_program_stream;

/* For an open cuda target. */
rig_links *rig_links_new(const rig_target *target);
void rig_links_free(rig_links *links);

/* Returns the context that a stream belongs to, which for the null handle is this GPU's. Fails if
 * the stream is capturing a graph, which would keep addresses that we go on to reuse. */
bool rig_links_identify(rig_links *links, rig_cu_stream handle, rig_program_stream *stream,
                        GError **error);
/* Holds back later work on `own` until what is now queued on another GPU's stream is done. */
bool rig_links_wait(rig_links *links, rig_cu_stream own, const rig_program_stream *foreign,
                    GError **error);

/* Lets kernels on another GPU reach this one's pages, present and future, if the hardware can. */
bool rig_links_admit(rig_links *links, const rig_target *peer, GError **error);
/* Must be shown every call that the target carries out. */
bool rig_links_follow(rig_links *links, const rig_call *call, GError **error);

#endif
