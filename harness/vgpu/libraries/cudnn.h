/* What the parts of the stand-in for cuDNN 9 share. */
#ifndef ALLOCRIG_VGPU_LIBRARIES_CUDNN_H
#define ALLOCRIG_VGPU_LIBRARIES_CUDNN_H

#include "vgpu/libraries/cudnn_abi.h"
#include "vgpu/libraries/library.h"

#define DNN_HANDLE "cuDNN handle"
#define DNN_ROUTINE(name) VGPU_ROUTINE(DNN_HANDLE, cudnn##name)

/* Defines the calls that make and destroy a descriptor. */
#define DNN_DESCRIPTOR(name, kind, bytes)                                                          \
    VGPU_DESCRIPTOR(cudnnCreate##name##Descriptor, cudnnDestroy##name##Descriptor, kind, bytes)

/* A tensor or a filter. Its first two dimensions are the batch, or the filters, and the channels.
 */
typedef struct {
    int type, rank;
    int64_t sizes[DNN_DIM_MAX], strides[DNN_DIM_MAX];
    int format; /* Of a filter descriptor, which has this in place of strides. */
} dnn_tensor;

/* The contents of a tensor descriptor or a filter descriptor. */
dnn_tensor *dnn_tensor_of(void *descriptor);
/* Gives it these sizes, with the last dimension innermost. */
void dnn_describe(void *descriptor, int type, int rank, const int *sizes);
uint64_t dnn_element_bytes(int type);
uint64_t dnn_elements(const dnn_tensor *tensor);

typedef enum { DNN_FORWARD, DNN_BACKWARD_DATA, DNN_BACKWARD_FILTER } dnn_pass;

typedef struct {
    dnn_pass pass;
    dnn_tensor x, w, y; /* In every pass, x is on the side of the input. */
} dnn_convolution;

typedef struct {
    int type;
    uint64_t batch, heads, key_heads, queries, keys, key_width, value_width;
    bool is_backward;
    bool sums_in_workspace; /* Whether dQ is summed there, and not in a tensor of the caller's. */
    bool is_deterministic;
} dnn_attention;

/* Each of these notes that it is an estimate. */
uint64_t dnn_convolution_workspace(const dnn_convolution *convolution);
uint64_t dnn_attention_workspace(const dnn_attention *attention);
uint64_t dnn_batch_norm_workspace(const dnn_tensor *x);

#endif
