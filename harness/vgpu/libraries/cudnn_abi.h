/* The numbers of cuDNN 9 that the stand-in reads. tests/cuda_headers checks them. */
#ifndef ALLOCRIG_VGPU_LIBRARIES_CUDNN_ABI_H
#define ALLOCRIG_VGPU_LIBRARIES_CUDNN_ABI_H

#include <stddef.h>

/* Each is cuDNN's name without CUDNN_, and its value. Ours have DNN_ in front. */
#define DNN_CONSTANTS(X)                                                                           \
    X(DIM_MAX, 8)                                                                                  \
    X(DATA_FLOAT, 0)                                                                               \
    X(DATA_DOUBLE, 1)                                                                              \
    X(DATA_HALF, 2)                                                                                \
    X(DATA_INT32, 4)                                                                               \
    X(DATA_BFLOAT16, 9)                                                                            \
    X(DATA_INT64, 10)                                                                              \
    X(TYPE_BOOLEAN, 2)                                                                             \
    X(TYPE_INT64, 3)                                                                               \
    X(TYPE_HANDLE, 0)                                                                              \
    X(TYPE_DOUBLE, 5)                                                                              \
    X(TYPE_VOID_PTR, 6)                                                                            \
    X(TYPE_BACKEND_DESCRIPTOR, 15)                                                                 \
    X(TYPE_INT32, 23)                                                                              \
    X(TYPE_CHAR, 24)                                                                               \
    X(TYPE_FRACTION, 26)                                                                           \
    X(BACKEND_ENGINE_DESCRIPTOR, 2)                                                                \
    X(BACKEND_ENGINECFG_DESCRIPTOR, 3)                                                             \
    X(BACKEND_ENGINEHEUR_DESCRIPTOR, 4)                                                            \
    X(BACKEND_EXECUTION_PLAN_DESCRIPTOR, 5)                                                        \
    X(BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR, 10)                                        \
    X(BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR, 11)                                \
    X(BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR, 12)                                  \
    X(BACKEND_OPERATIONGRAPH_DESCRIPTOR, 15)                                                       \
    X(BACKEND_OPERATION_MATMUL_DESCRIPTOR, 19)                                                     \
    X(ATTR_ENGINEHEUR_OPERATION_GRAPH, 201)                                                        \
    X(ATTR_ENGINEHEUR_RESULTS, 202)                                                                \
    X(ATTR_ENGINECFG_ENGINE, 300)                                                                  \
    X(ATTR_ENGINECFG_WORKSPACE_SIZE, 303)                                                          \
    X(ATTR_ENGINECFG_SHARED_MEMORY_USED, 304)                                                      \
    X(ATTR_EXECUTION_PLAN_ENGINE_CONFIG, 401)                                                      \
    X(ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, 402)                                                     \
    X(ATTR_OPERATION_CONVOLUTION_FORWARD_W, 703)                                                   \
    X(ATTR_OPERATION_CONVOLUTION_FORWARD_X, 704)                                                   \
    X(ATTR_OPERATION_CONVOLUTION_FORWARD_Y, 705)                                                   \
    X(ATTR_OPERATION_CONVOLUTION_BWD_DATA_W, 709)                                                  \
    X(ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, 710)                                                 \
    X(ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, 711)                                                 \
    X(ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW, 715)                                               \
    X(ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, 716)                                                \
    X(ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY, 717)                                               \
    X(ATTR_OPERATIONGRAPH_OPS, 801)                                                                \
    X(ATTR_OPERATIONGRAPH_ENGINE_GLOBAL_COUNT, 802)                                                \
    X(ATTR_TENSOR_DATA_TYPE, 901)                                                                  \
    X(ATTR_TENSOR_DIMENSIONS, 902)                                                                 \
    X(ATTR_TENSOR_STRIDES, 903)                                                                    \
    X(ATTR_TENSOR_IS_VIRTUAL, 907)                                                                 \
    X(ATTR_ENGINE_OPERATION_GRAPH, 1300)                                                           \
    X(ATTR_ENGINE_GLOBAL_INDEX, 1301)                                                              \
    X(ATTR_OPERATION_MATMUL_ADESC, 1520)                                                           \
    X(ATTR_OPERATION_MATMUL_BDESC, 1521)                                                           \
    X(ATTR_OPERATION_MATMUL_CDESC, 1522)                                                           \
    X(RNN_RELU, 0)                                                                                 \
    X(RNN_TANH, 1)                                                                                 \
    X(LSTM, 2)                                                                                     \
    X(GRU, 3)                                                                                      \
    X(RNN_DOUBLE_BIAS, 2)                                                                          \
    X(BIDIRECTIONAL, 1)                                                                            \
    X(LINEAR_INPUT, 0)                                                                             \
    X(FWD_MODE_TRAINING, 1)                                                                        \
    X(DETERMINISTIC, 1)

/* These came in cuDNN 9.13 and 9.17. */
#define DNN_ATTENTION_CONSTANTS(X)                                                                 \
    X(BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR, 41)                                                   \
    X(BACKEND_OPERATION_SDPA_BWD_DESCRIPTOR, 43)                                                   \
    X(ATTR_OPERATION_SDPA_FWD_QDESC, 2800)                                                         \
    X(ATTR_OPERATION_SDPA_BWD_QDESC, 2851)                                                         \
    X(ATTR_OPERATION_SDPA_FWD_VDESC, 2802)                                                         \
    X(ATTR_OPERATION_SDPA_BWD_VDESC, 2853)

#define DNN_DEFINE(name, value) DNN_##name = (value),
enum { DNN_CONSTANTS(DNN_DEFINE) DNN_ATTENTION_CONSTANTS(DNN_DEFINE) };

/* cudnnConvolutionFwdAlgoPerf_t, and its twins for the other passes. */
typedef struct {
    int algorithm, status;
    float milliseconds;
    size_t workspace_bytes;
    int determinism, math_type, reserved[3];
} dnn_algorithm;

#endif
