/* The markers in CUDA's runtime headers, as a host compiler needs them. See host_config.h. */
#ifndef ALLOCRIG_SHIMS_HOST_DEFINES_H
#define ALLOCRIG_SHIMS_HOST_DEFINES_H

#define CUDARTAPI
#define CUDARTAPI_CDECL
#define __host__
#define __device__
#define __global__
#define __device_builtin__
#define __cudart_builtin__
#define __device_builtin_texture_type__
#define __device_builtin_surface_type__
#define __forceinline__ inline
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_align__(bytes) __align__(bytes)

#endif
