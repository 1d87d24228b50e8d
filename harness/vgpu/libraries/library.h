/* What the stand-ins for NVIDIA's math libraries share. Each of them calls success 0. */
#ifndef ALLOCRIG_VGPU_LIBRARIES_LIBRARY_H
#define ALLOCRIG_VGPU_LIBRARIES_LIBRARY_H

#include "vgpu/vgpu.h"

/* The start of a library's handle. */
typedef struct {
    vgpu_stream *stream;
} vgpu_library;

/* Makes a handle of `bytes`, which starts with a vgpu_library. */
int vgpu_library_create(void **handle, const char *kind, size_t bytes);
/* These serve descriptors too. */
int vgpu_library_destroy(void *handle, const char *kind);
int vgpu_library_check(void *handle, const char *kind);

int vgpu_library_set_stream(void *handle, const char *kind, vgpu_stream *stream);
int vgpu_library_get_stream(void *handle, const char *kind, vgpu_stream **stream);
/* Queues a kernel on the handle's stream. */
int vgpu_library_launch(void *handle, const char *kind);

/* Of the card that the virtual GPU stands in for. */
uint64_t vgpu_multiprocessors(void);
/* The size of a cudaDataType. */
uint64_t vgpu_type_bytes(int type);

/* Defines the calls that make and destroy a descriptor of `bytes`. */
#define VGPU_DESCRIPTOR(create, destroy, kind, bytes)                                              \
    VGPU_FORWARD(create, (*made = vgpu_handle_new(kind, bytes), 0), void **made)                   \
    VGPU_FORWARD(destroy, vgpu_library_destroy(descriptor, kind), void *descriptor)
/* Defines a call that takes a handle or descriptor first, and sets what no size depends on. */
#define VGPU_SETTER(kind, name) VGPU_FORWARD(name, vgpu_library_check(handle, kind), void *handle)

/* Defines a routine that takes a handle of that kind first, and only computes. */
#define VGPU_ROUTINE(kind, name) VGPU_FORWARD(name, vgpu_library_launch(handle, kind), void *handle)

#endif
