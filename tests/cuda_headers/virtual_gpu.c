/* Compiles only if vgpu/abi.h agrees with the headers of a CUDA Toolkit, 12 or 13. */
#include "vgpu/abi.h"

#include <assert.h>
#include <cuda.h>
#include <cuda_runtime_api.h>

#define SAME_ERROR(ours, runtime, driver, number, text)                                            \
    static_assert((int)(runtime) == (number) && (int)(driver) == (number), #runtime);
VGPU_ERRORS(SAME_ERROR)

#define SAME_VALUE(ours, theirs, value) static_assert((int)(theirs) == (value), #theirs);
VGPU_CONSTANTS(SAME_VALUE)

#define IS_12 (CUDART_VERSION < 13000)
#define SAME_PROPERTY(name, number, field, in_12, in_13, bytes, value)                             \
    static_assert(CU_DEVICE_ATTRIBUTE_##name == (number) &&                                        \
                      offsetof(struct cudaDeviceProp, field) ==                                    \
                          IS_12 * (in_12) + !IS_12 * (in_13) &&                                    \
                      sizeof(((struct cudaDeviceProp *)0)->field) == (bytes),                      \
                  #field);
VGPU_PROPERTIES(SAME_PROPERTY)

#define SAME_ATTRIBUTE(name, number, in_12, value)                                                 \
    static_assert(CU_DEVICE_ATTRIBUTE_##name == (number), #name);
VGPU_ATTRIBUTES(SAME_ATTRIBUTE)

static_assert(sizeof(struct cudaDeviceProp) ==
                  (IS_12 ? VGPU_PROPERTIES_12_BYTES : VGPU_PROPERTIES_13_BYTES),
              "cudaDeviceProp");
static_assert(sizeof(struct cudaFuncAttributes) == sizeof(vgpu_kernel_attributes),
              "cudaFuncAttributes");

#define SAME_FIELD(our_type, ours, their_type, theirs)                                             \
    static_assert(offsetof(our_type, ours) == offsetof(their_type, theirs), #their_type "." #theirs)
SAME_FIELD(vgpu_properties, uuid, struct cudaDeviceProp, uuid);
SAME_FIELD(vgpu_properties, total_bytes, struct cudaDeviceProp, totalGlobalMem);
SAME_FIELD(vgpu_launch_settings, stream, cudaLaunchConfig_t, stream);
SAME_FIELD(vgpu_launch_settings, stream, CUlaunchConfig, hStream);
SAME_FIELD(vgpu_kernel_attributes, max_dynamic_shared_bytes, struct cudaFuncAttributes,
           maxDynamicSharedSizeBytes);
SAME_FIELD(vgpu_pointer_attributes, host_address, struct cudaPointerAttributes, hostPointer);
