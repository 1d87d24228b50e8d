/* cuDNN's recurrent networks. The weights are all the matrices, layer by layer, and then all the
 * biases. To cuDNN, each direction of a layer is a "pseudo-layer". */
#include "vgpu/libraries/cudnn.h"

#define NETWORK "cuDNN RNN descriptor"
#define SEQUENCES "cuDNN RNN data descriptor"
#define DROPOUT "cuDNN dropout descriptor"

typedef struct {
    int type;
    uint64_t gates, layers, directions;
    uint64_t input, hidden, output; /* Widths. The output is narrower where it is projected. */
    uint64_t kept;                  /* Vectors of `hidden` that a step keeps for backward. */
    bool has_dropout;
} network;

static network *checked(void *descriptor) {
    return vgpu_handle_check(descriptor, NETWORK);
}

static bool *drops(void *descriptor) {
    return vgpu_handle_check(descriptor, DROPOUT);
}

static uint64_t *tokens_of(void *descriptor) {
    return vgpu_handle_check(descriptor, SEQUENCES);
}

DNN_DESCRIPTOR(Dropout, DROPOUT, sizeof(bool))
VGPU_FORWARD(cudnnSetDropoutDescriptor, (*drops(descriptor) = share > 0, 0), void *descriptor,
             void *handle, float share)
VGPU_FORWARD(cudnnRestoreDropoutDescriptor, cudnnSetDropoutDescriptor(descriptor, handle, share),
             void *descriptor, void *handle, float share)

/* A random number generator for each thread that the GPU can hold. */
VGPU_CALL(cudnnDropoutGetStatesSize, void *handle, size_t *bytes) {
    enum { GENERATOR_BYTES = 48 };
    VGPU_ENTER(VGPU_NEEDS_NOTHING);
    vgpu_note_estimate("the size of cuDNN's dropout states is estimated");
    *bytes = vgpu_multiprocessors() * (size_t)vgpu_machine()->card->threads_per_multiprocessor *
             GENERATOR_BYTES;
    return vgpu_library_check(handle, DNN_HANDLE);
}

DNN_DESCRIPTOR(RNNData, SEQUENCES, sizeof(uint64_t))

VGPU_CALL(cudnnSetRNNDataDescriptor, void *descriptor, int type, int layout, int longest,
          int batch) {
    VGPU_ENTER(VGPU_NEEDS_NOTHING);
    /* Packed sequences are counted as if padded, in case cuDNN does. */
    *tokens_of(descriptor) = (uint64_t)longest * (uint64_t)batch;
    return VGPU_OK;
}

DNN_DESCRIPTOR(RNN, NETWORK, sizeof(network))

VGPU_CALL(cudnnSetRNNDescriptor_v8, void *descriptor, int algorithm, int cell, int biases,
          int direction, int input_mode, int type, int precision, int math_type, int input,
          int hidden, int output, int layers, void *dropout) {
    static const struct {
        uint64_t gates, kept;
    } cells[] = {
        [DNN_RNN_RELU] = {1, 2}, [DNN_RNN_TANH] = {1, 2}, [DNN_LSTM] = {4, 5}, [DNN_GRU] = {3, 6}};
    VGPU_ENTER(VGPU_NEEDS_NOTHING);
    VGPU_REQUIRE((size_t)cell < sizeof cells / sizeof *cells, "there is no such kind of cell");
    VGPU_REQUIRE(biases == DNN_RNN_DOUBLE_BIAS && input_mode == DNN_LINEAR_INPUT,
                 "the virtual GPU has only RNNs with two biases and a linear input");
    *checked(descriptor) = (network){type,
                                     cells[cell].gates,
                                     (uint64_t)layers,
                                     direction == DNN_BIDIRECTIONAL ? 2 : 1,
                                     (uint64_t)input,
                                     (uint64_t)hidden,
                                     (uint64_t)output,
                                     cells[cell].kept + (output != hidden),
                                     dropout && *drops(dropout)};
    return VGPU_OK;
}

typedef struct {
    uint64_t rows, columns;
} shape;

/* A pseudo-layer has a matrix for each gate's input, one for each gate's state, and then perhaps a
 * projection. One that it lacks has no rows. */
static shape matrix_shape(const network *rnn, uint64_t layer, uint64_t matrix) {
    if (matrix < rnn->gates)
        return (shape){rnn->hidden,
                       layer < rnn->directions ? rnn->input : rnn->directions * rnn->output};
    if (matrix < 2 * rnn->gates)
        return (shape){rnn->hidden, rnn->output};
    return (shape){matrix == 2 * rnn->gates && rnn->output != rnn->hidden ? rnn->output : 0,
                   rnn->hidden};
}

/* Offsets are in elements. That of the pseudo-layer after the last is the end. */
static uint64_t matrix_offset(const network *rnn, uint64_t layer, uint64_t matrix) {
    uint64_t per_layer = 2 * rnn->gates + 1, offset = 0;
    for (uint64_t i = 0; i < layer * per_layer + matrix; i++) {
        shape earlier = matrix_shape(rnn, i / per_layer, i % per_layer);
        offset += earlier.rows * earlier.columns;
    }
    return offset;
}

static uint64_t bias_offset(const network *rnn, uint64_t layer, uint64_t bias) {
    return matrix_offset(rnn, rnn->layers * rnn->directions, 0) +
           (layer * 2 * rnn->gates + bias) * rnn->hidden;
}

static uint64_t weight_bytes(const network *rnn) {
    return bias_offset(rnn, rnn->layers * rnn->directions, 0) * dnn_element_bytes(rnn->type);
}

VGPU_FORWARD(cudnnGetRNNWeightSpaceSize, (*bytes = weight_bytes(checked(descriptor)), 0),
             void *handle, void *descriptor, size_t *bytes)

static void locate(const network *rnn, shape part, uint64_t weights, uint64_t offset,
                   void *descriptor, uint64_t *address) {
    if (address)
        *address = part.rows ? weights + offset * dnn_element_bytes(rnn->type) : 0;
    if (descriptor && part.rows)
        dnn_describe(descriptor, rnn->type, 3, (int[]){1, (int)part.rows, (int)part.columns});
    else if (descriptor)
        dnn_tensor_of(descriptor)->rank = 0;
}

VGPU_CALL(cudnnGetRNNWeightParams, void *handle, void *descriptor, int pseudo_layer, size_t bytes,
          uint64_t weights, int index, void *matrix, uint64_t *matrix_address, void *bias,
          uint64_t *bias_address) {
    VGPU_ENTER(VGPU_NEEDS_NOTHING);
    const network *rnn = checked(descriptor);
    uint64_t layer = (uint64_t)pseudo_layer, part = (uint64_t)index;
    VGPU_REQUIRE(layer < rnn->layers * rnn->directions && part <= 2 * rnn->gates,
                 "the RNN has no such weights");
    locate(rnn, matrix_shape(rnn, layer, part), weights, matrix_offset(rnn, layer, part), matrix,
           matrix_address);
    locate(rnn, (shape){part < 2 * rnn->gates ? rnn->hidden : 0, 1}, weights,
           bias_offset(rnn, layer, part), bias, bias_address);
    return VGPU_OK;
}

/* The workspace holds the weights rearranged, and one layer's gates, input and output. The reserve
 * holds what each step keeps, and what passes between layers, before dropout and after it. */
VGPU_CALL(cudnnGetRNNTempSpaceSizes, void *handle, void *descriptor, int mode, void *sequences,
          size_t *workspace_bytes, size_t *reserve_bytes) {
    VGPU_ENTER(VGPU_NEEDS_NOTHING);
    vgpu_note_estimate("cuDNN's workspace and reserve for RNNs are estimated");
    const network *rnn = checked(descriptor);
    uint64_t column_bytes = *tokens_of(sequences) * rnn->directions * dnn_element_bytes(rnn->type);
    uint64_t between_layers = (rnn->layers - 1) * rnn->output * (rnn->has_dropout ? 2 : 1);
    if (workspace_bytes)
        *workspace_bytes =
            weight_bytes(rnn) + column_bytes * (rnn->gates * rnn->hidden + 2 * rnn->output);
    if (reserve_bytes)
        *reserve_bytes =
            mode == DNN_FWD_MODE_TRAINING
                ? column_bytes * (rnn->layers * rnn->kept * rnn->hidden + between_layers)
                : 0;
    return VGPU_OK;
}

DNN_ROUTINE(RNNForward)
DNN_ROUTINE(RNNBackwardData_v8)
DNN_ROUTINE(RNNBackwardWeights_v8)
