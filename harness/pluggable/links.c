#include "pluggable/links.h"

#define CALL(...) (RIG_CUDA(links->api, &links->why, __VA_ARGS__) == RIG_OK)

struct rig_links {
    const rig_cuda_api *api;
    const rig_target *target;
    rig_message why;
    GHashTable *mappings; /* From address to bytes. */
    GArray *readers;      /* Of rig_cu_access. */
};

rig_links *rig_links_new(const rig_target *target) {
    rig_links *links = g_new0(rig_links, 1);
    links->api = rig_cuda_load(&links->why);
    links->target = target;
    links->mappings = g_hash_table_new(NULL, NULL);
    links->readers = g_array_new(false, false, sizeof(rig_cu_access));
    return links;
}

void rig_links_free(rig_links *links) {
    g_hash_table_unref(links->mappings);
    g_array_unref(links->readers);
    g_free(links);
}

static bool check(const rig_links *links, bool worked, GError **error) {
    return worked || rig_bad_environment(error, "GPU %d: %s", links->target->gpu, links->why.text);
}

static bool enter(rig_links *links, rig_cu_context context, GError **error) {
    return check(links, CALL(CtxPushCurrent, context), error);
}

static bool leave(rig_links *links, bool worked, GError **error) {
    rig_cu_context popped = NULL;
    links->api->CtxPopCurrent(&popped);
    return check(links, worked, error);
}

bool rig_links_identify(rig_links *links, rig_cu_stream handle, rig_program_stream *stream,
                        GError **error) {
    *stream = (rig_program_stream){handle, links->target->native_context};
    if (!handle) /* The default stream cannot capture. */
        return true;
    unsigned capture = RIG_CU_NOT_CAPTURING;
    if (!enter(links, stream->context, error) ||
        !leave(
            links,
            CALL(StreamIsCapturing, handle, &capture) &&
                (capture != RIG_CU_NOT_CAPTURING || CALL(StreamGetCtx, handle, &stream->context)),
            error))
        return false;
    return capture == RIG_CU_NOT_CAPTURING ||
           rig_bad_input(error,
                         "allocrig.use cannot serve a stream that is capturing a CUDA graph");
}

bool rig_links_wait(rig_links *links, rig_cu_stream own, const rig_program_stream *foreign,
                    GError **error) {
    rig_cu_event event = NULL;
    bool waits = enter(links, foreign->context, error) &&
                 leave(links,
                       CALL(EventCreate, &event, RIG_CU_DISABLE_TIMING) &&
                           CALL(EventRecord, event, foreign->handle),
                       error) &&
                 enter(links, links->target->native_context, error) &&
                 leave(links, CALL(StreamWaitEvent, own, event, 0), error);
    if (event)
        links->api->EventDestroy(event);
    return waits;
}

static bool grant(rig_links *links, uint64_t address, uint64_t bytes, const void *readers,
                  size_t count, GError **error) {
    return enter(links, links->target->native_context, error) &&
           leave(links, CALL(MemSetAccess, address, bytes, readers, count), error);
}

bool rig_links_admit(rig_links *links, const rig_target *peer, GError **error) {
    int own_device = 0;
    int peer_device = 0;
    int reaches = 0;
    if (!check(links,
               CALL(DeviceGet, &own_device, links->target->gpu) &&
                   CALL(DeviceGet, &peer_device, peer->gpu) &&
                   CALL(DeviceCanAccessPeer, &reaches, peer_device, own_device),
               error))
        return false;
    if (!reaches)
        return true;
    rig_cu_access reader = {{RIG_CU_ON_DEVICE, peer->gpu}, RIG_CU_READ_WRITE};
    GHashTableIter mappings;
    g_hash_table_iter_init(&mappings, links->mappings);
    for (void *address, *bytes; g_hash_table_iter_next(&mappings, &address, &bytes);) {
        if (!grant(links, (uint64_t)address, (uint64_t)bytes, &reader, 1, error))
            return false;
    }
    g_array_append_val(links->readers, reader);
    return true;
}

bool rig_links_follow(rig_links *links, const rig_call *call, GError **error) {
    if (call->kind == RIG_CALL_UNMAP)
        g_hash_table_remove(links->mappings, (void *)call->address);
    if (call->kind != RIG_CALL_MAP)
        return true;
    g_hash_table_insert(links->mappings, (void *)call->address, (void *)call->bytes);
    return links->readers->len == 0 || grant(links, call->address, call->bytes,
                                             links->readers->data, links->readers->len, error);
}
