#include "vgpu/libraries/library.h"

#include "vgpu/libraries/abi.h"
#include "vgpu/unknown_calls.h"

int vgpu_library_create(void **handle, const char *kind, size_t bytes) {
    vgpu_trap_unknown_calls();
    VGPU_ENTER(VGPU_NEEDS_CONTEXT);
    *handle = vgpu_handle_new(kind, bytes);
    return VGPU_OK;
}

int vgpu_library_destroy(void *handle, const char *kind) {
    VGPU_ENTER(VGPU_NEEDS_NOTHING);
    if (handle)
        vgpu_handle_free(handle, kind);
    return VGPU_OK;
}

int vgpu_library_check(void *handle, const char *kind) {
    VGPU_ENTER(VGPU_NEEDS_NOTHING);
    vgpu_handle_check(handle, kind);
    return VGPU_OK;
}

int vgpu_library_set_stream(void *handle, const char *kind, vgpu_stream *stream) {
    VGPU_ENTER(VGPU_NEEDS_NOTHING);
    ((vgpu_library *)vgpu_handle_check(handle, kind))->stream = stream;
    return VGPU_OK;
}

int vgpu_library_get_stream(void *handle, const char *kind, vgpu_stream **stream) {
    VGPU_ENTER(VGPU_NEEDS_NOTHING);
    *stream = ((vgpu_library *)vgpu_handle_check(handle, kind))->stream;
    return VGPU_OK;
}

int vgpu_library_launch(void *handle, const char *kind) {
    VGPU_ENTER(VGPU_NEEDS_CONTEXT);
    return vgpu_launch(((vgpu_library *)vgpu_handle_check(handle, kind))->stream);
}

uint64_t vgpu_multiprocessors(void) {
    return (uint64_t)vgpu_machine()->card->multiprocessors;
}

#define TYPE_BYTES(name, number, bytes) [number] = (bytes),

uint64_t vgpu_type_bytes(int type) {
    static const unsigned char sizes[] = {VGPU_DATA_TYPES(TYPE_BYTES)};
    return (size_t)type < sizeof sizes && sizes[type] ? sizes[type] : 1;
}
