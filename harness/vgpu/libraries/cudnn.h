/* What the parts of the stand-in for cuDNN 9 share. */
#ifndef ALLOCRIG_VGPU_LIBRARIES_CUDNN_H
#define ALLOCRIG_VGPU_LIBRARIES_CUDNN_H

#include "vgpu/libraries/cudnn_abi.h"
#include "vgpu/libraries/library.h"

#define DNN_HANDLE "cuDNN handle"
#define DNN_ROUTINE(name) VGPU_ROUTINE(DNN_HANDLE, cudnn##name)

/* Defines the calls that make and destroy a descriptor. */
#define DNN_DESCRIPTOR(name, kind, bytes)                                                          \
    VGPU_FORWARD(cudnnCreate##name##Descriptor, (*made = vgpu_handle_new(kind, bytes), 0),         \
                 void **made)                                                                      \
    VGPU_FORWARD(cudnnDestroy##name##Descriptor, vgpu_library_destroy(descriptor, kind),           \
                 void *descriptor)

/* A tensor or a filter. Its first two dimensions are the batch, or the filters, and the channels.
 */
typedef struct {
    int type, rank;
    int64_t sizes[DNN_DIM_MAX], strides[DNN_DIM_MAX];
} dnn_tensor;

/* The contents of a tensor descriptor or a filter descriptor. */
dnn_tensor *dnn_tensor_of(void *descriptor);
uint64_t dnn_element_bytes(int type);
uint64_t dnn_elements(const dnn_tensor *tensor);

typedef enum { DNN_FORWARD, DNN_BACKWARD_DATA, DNN_BACKWARD_FILTER } dnn_pass;

/* Each of these notes that it is an estimate. In every pass, x is on the side of the input. */
uint64_t dnn_convolution_workspace(dnn_pass pass, const dnn_tensor *x, const dnn_tensor *w,
                                   const dnn_tensor *y);

#endif
