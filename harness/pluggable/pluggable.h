/* What liballocrig_pluggable.so exports: any policy allocator as PyTorch's CUDA allocator.
 * scripts/python/allocrig/_use.py wires it up. All calls are thread-safe. */
#ifndef ALLOCRIG_PLUGGABLE_H
#define ALLOCRIG_PLUGGABLE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define RIG_EXPORT __attribute__((visibility("default")))

/* The `const char *` that these return is NULL on success. Otherwise it says what went wrong, and
 * lasts until the thread's next failure. */

/* Chooses the allocator. It may be called again until the first allocation. It starts no CUDA
 * context: each GPU is opened by its first request. */
RIG_EXPORT const char *allocrig_choose(const char *allocator, const char *limit);

typedef void rig_figure_visitor(const char *name, uint64_t value);
/* A GPU that has not been used has zeroes. */
RIG_EXPORT void allocrig_read_figures(int device, rig_figure_visitor *visit);
RIG_EXPORT void allocrig_reset_peaks(int device);

/* The hooks of CUDAPluggableAllocator that cannot fail. `stream` is a cudaStream_t. */
RIG_EXPORT void allocrig_free(void *pointer, size_t bytes, int device, void *stream);
RIG_EXPORT void allocrig_empty_cache(void);
RIG_EXPORT void allocrig_set_memory_fraction(double fraction, int device);

/* Those that can. PyTorch looks at no result, not even for a null pointer, so they throw. */
RIG_EXPORT void *allocrig_malloc(size_t bytes, int device, void *stream);
RIG_EXPORT void allocrig_record_stream(void *pointer, void *stream);
/* It always throws, so it has no use for the hook's arguments. */
RIG_EXPORT void allocrig_begin_pool(void);

/* What shim.cpp makes those from. */
const char *rig_pluggable_allocate(uint64_t bytes, int device, void *stream, void **pointer);
const char *rig_pluggable_use_on_stream(void *pointer, void *stream);

#ifdef __cplusplus
}
#endif

#endif
