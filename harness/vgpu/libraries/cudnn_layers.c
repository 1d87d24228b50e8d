/* cuDNN's older calls, a few to each kind of layer. */
#include "vgpu/libraries/cudnn.h"

#define LAYER "cuDNN layer descriptor"
#define SETTER(name) VGPU_SETTER(LAYER, cudnnSet##name)

static int answer(void *handle, size_t *bytes, uint64_t estimate) {
    *bytes = estimate;
    return vgpu_library_check(handle, DNN_HANDLE);
}

DNN_DESCRIPTOR(Activation, LAYER, 1)
SETTER(ActivationDescriptor)

DNN_DESCRIPTOR(Pooling, LAYER, 1)
SETTER(Pooling2dDescriptor)
DNN_ROUTINE(PoolingForward)

DNN_DESCRIPTOR(SpatialTransformer, LAYER, 1)
SETTER(SpatialTransformerNdDescriptor)
DNN_ROUTINE(SpatialTfGridGeneratorForward)
DNN_ROUTINE(SpatialTfGridGeneratorBackward)
DNN_ROUTINE(SpatialTfSamplerForward)
DNN_ROUTINE(SpatialTfSamplerBackward)

VGPU_FORWARD(cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize,
             answer(handle, bytes, dnn_batch_norm_workspace(dnn_tensor_of(x))), void *handle,
             int mode, int fused, void *x, void *z, void *y, void *scale, void *activation,
             size_t *bytes)
VGPU_FORWARD(cudnnGetBatchNormalizationBackwardExWorkspaceSize,
             answer(handle, bytes, dnn_batch_norm_workspace(dnn_tensor_of(x))), void *handle,
             int mode, int fused, void *x, void *y, void *dy, void *dz, void *dx, void *scale,
             void *activation, size_t *bytes)
/* A fused activation keeps a bit for each element. */
VGPU_FORWARD(cudnnGetBatchNormalizationTrainingExReserveSpaceSize,
             answer(handle, bytes, fused ? howmany(dnn_elements(dnn_tensor_of(x)), NBBY) : 0),
             void *handle, int mode, int fused, void *activation, void *x, size_t *bytes)
DNN_ROUTINE(BatchNormalizationForwardInference)
DNN_ROUTINE(BatchNormalizationForwardTrainingEx)
DNN_ROUTINE(BatchNormalizationBackwardEx)

/* The probabilities, and the forward and backward variables of each label and blank at each time.
 * `label_lengths` may be NULL, and the labels are then as long as cuDNN allows. */
static uint64_t ctc_workspace(const dnn_tensor *probabilities, const int *label_lengths) {
    enum { MAX_LABELS = 256 };
    vgpu_note_estimate("cuDNN's workspace for the CTC loss is estimated");
    int64_t times = probabilities->sizes[0], batch = probabilities->sizes[1];
    int64_t longest = label_lengths ? 0 : MIN(times, MAX_LABELS);
    for (int64_t i = 0; label_lengths && i < batch; i++)
        longest = MAX(longest, label_lengths[i]);
    return (dnn_elements(probabilities) + (uint64_t)(2 * times * batch * (2 * longest + 1))) *
           dnn_element_bytes(probabilities->type);
}

DNN_DESCRIPTOR(CTCLoss, LAYER, 1)
SETTER(CTCLossDescriptorEx)
SETTER(CTCLossDescriptor_v9)
VGPU_FORWARD(cudnnGetCTCLossWorkspaceSize,
             answer(handle, bytes, ctc_workspace(dnn_tensor_of(probabilities), label_lengths)),
             void *handle, void *probabilities, void *gradients, const int *labels,
             const int *label_lengths, const int *input_lengths, int algorithm, void *loss,
             size_t *bytes)
VGPU_FORWARD(cudnnGetCTCLossWorkspaceSize_v8,
             answer(handle, bytes, ctc_workspace(dnn_tensor_of(probabilities), NULL)), void *handle,
             int algorithm, void *loss, void *probabilities, void *gradients, size_t *bytes)
DNN_ROUTINE(CTCLoss)
DNN_ROUTINE(CTCLoss_v8)

static uint64_t convolution_workspace(dnn_pass pass, void *x, void *w, void *y) {
    return dnn_convolution_workspace(
        &(dnn_convolution){pass, *dnn_tensor_of(x), *dnn_tensor_of(w), *dnn_tensor_of(y)});
}

static int only_algorithm(void *handle, int *count, dnn_algorithm *found, uint64_t bytes) {
    *count = 1;
    *found = (dnn_algorithm){.determinism = DNN_DETERMINISTIC};
    return answer(handle, &found->workspace_bytes, bytes);
}

/* A pass takes its two inputs and its output in the order a, b, c. */
#define CONVOLUTION(name, pass, a, b, c)                                                           \
    VGPU_FORWARD(cudnnGetConvolution##name##WorkspaceSize,                                         \
                 answer(handle, bytes, convolution_workspace(pass, x, w, y)), void *handle,        \
                 void *a, void *b, void *convolution, void *c, int algorithm, size_t *bytes)       \
    VGPU_FORWARD(cudnnGetConvolution##name##Algorithm_v7,                                          \
                 only_algorithm(handle, count, found, convolution_workspace(pass, x, w, y)),       \
                 void *handle, void *a, void *b, void *convolution, void *c, int room, int *count, \
                 dnn_algorithm *found)                                                             \
    VGPU_FORWARD(cudnnFindConvolution##name##AlgorithmEx,                                          \
                 only_algorithm(handle, count, found, convolution_workspace(pass, x, w, y)),       \
                 void *handle, void *a, void *a_data, void *b, void *b_data, void *convolution,    \
                 void *c, void *c_data, int room, int *count, dnn_algorithm *found)                \
    DNN_ROUTINE(Convolution##name)

DNN_DESCRIPTOR(Convolution, LAYER, 1)
SETTER(ConvolutionNdDescriptor)
SETTER(ConvolutionGroupCount)
SETTER(ConvolutionMathType)
CONVOLUTION(Forward, DNN_FORWARD, x, w, y)
CONVOLUTION(BackwardData, DNN_BACKWARD_DATA, w, y, x)
CONVOLUTION(BackwardFilter, DNN_BACKWARD_FILTER, x, y, w)
DNN_ROUTINE(ConvolutionBiasActivationForward)
