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

/* Defines a routine that takes a handle of that kind first, and only computes. */
#define VGPU_ROUTINE(kind, name) VGPU_FORWARD(name, vgpu_library_launch(handle, kind), void *handle)

#endif
