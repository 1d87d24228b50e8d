/* The rules for cuDNN's workspaces. docs/virtual-gpu-libraries.md says which parts were seen on a
 * GPU, and which are reasoned. */
#include "vgpu/libraries/cudnn.h"

enum {
    VECTOR_BYTES = 16,           /* Tensor cores load this much at once. */
    TILE_ELEMENTS = 128 * 128,   /* Of a result, that one block works on. */
    POSITIONS_PER_SLICE = 10000, /* Of the sum that gives a filter's gradient. */
    SHORT_SUM = 256,             /* Terms. */
    SCHEDULER_BYTES = 256
};

static uint64_t size(const dnn_tensor *tensor, int dimension) {
    return (uint64_t)tensor->sizes[dimension];
}

/* The positions in one channel of one image. */
static uint64_t plane(const dnn_tensor *tensor) {
    return dnn_elements(tensor) / MAX(size(tensor, 0) * size(tensor, 1), 1);
}

static bool is_channels_last(const dnn_tensor *tensor) {
    return tensor->strides[1] == 1 && size(tensor, 1) > 1;
}

/* Kernels for 16 bits want the channels in whole vectors, unless those are in groups. */
static uint64_t padded(const dnn_convolution *convolution, uint64_t channels) {
    bool has_groups = size(&convolution->x, 1) != size(&convolution->w, 1);
    uint64_t bytes = dnn_element_bytes(convolution->x.type);
    return has_groups || bytes >= sizeof(float) ? channels
                                                : roundup(channels, VECTOR_BYTES / bytes);
}

static uint64_t filter_elements(const dnn_convolution *convolution) {
    const dnn_tensor *w = &convolution->w;
    return padded(convolution, size(w, 0)) * padded(convolution, size(w, 1)) * plane(w);
}

static uint64_t copy_elements(const dnn_convolution *convolution, const dnn_tensor *images) {
    uint64_t channels = padded(convolution, size(images, 1));
    bool is_usable = is_channels_last(images) && channels == size(images, 1);
    return is_usable ? 0 : size(images, 0) * channels * plane(images);
}

/* A short sum in floats costs less than a copy of its result would, so that is written in place. */
static bool writes_in_place(const dnn_convolution *convolution) {
    const dnn_tensor *w = &convolution->w;
    return convolution->pass == DNN_FORWARD && w->type == DNN_DATA_FLOAT && plane(w) == 1 &&
           size(w, 1) <= SHORT_SUM;
}

/* The copies of whatever is not padded, or has not its channels innermost. */
static uint64_t copies_bytes(const dnn_convolution *convolution) {
    const dnn_tensor *w = &convolution->w;
    uint64_t elements = copy_elements(convolution, &convolution->x);
    if (!writes_in_place(convolution))
        elements += copy_elements(convolution, &convolution->y);
    if (filter_elements(convolution) != dnn_elements(w) ||
        (plane(w) > 1 && !is_channels_last(&convolution->x)))
        elements += filter_elements(convolution);
    return elements ? elements * dnn_element_bytes(w->type) + VECTOR_BYTES : 0;
}

/* A long sum is cut into slices, each with a result in floats, until the GPU is full twice over. */
static uint64_t slices_bytes(const dnn_convolution *convolution) {
    uint64_t elements = MAX(filter_elements(convolution), 1);
    uint64_t positions = size(&convolution->y, 0) * plane(&convolution->y);
    uint64_t slices = MIN(positions / POSITIONS_PER_SLICE,
                          2 * vgpu_multiprocessors() / howmany(elements, TILE_ELEMENTS));
    return slices > 1 ? slices * elements * sizeof(float) : 0;
}

/* A 1x1 filter at stride 1 is a matrix product for each image, if the rows are aligned. */
static bool is_matrix_product(const dnn_convolution *convolution) {
    const dnn_tensor *x = &convolution->x;
    return plane(&convolution->w) == 1 && plane(x) == plane(&convolution->y) &&
           !is_channels_last(x) && plane(x) * dnn_element_bytes(x->type) % VECTOR_BYTES == 0;
}

uint64_t dnn_convolution_workspace(const dnn_convolution *convolution) {
    vgpu_note_estimate("cuDNN's workspaces for convolutions follow a rule drawn from one H100");
    if (convolution->pass != DNN_BACKWARD_FILTER)
        return is_matrix_product(convolution) ? 0 : copies_bytes(convolution);
    uint64_t bytes = copies_bytes(convolution) + slices_bytes(convolution);
    uint64_t per_image = size(&convolution->x, 0) * dnn_elements(&convolution->w) * sizeof(float);
    return is_matrix_product(convolution) ? MIN(per_image, bytes) : bytes;
}

uint64_t dnn_attention_workspace(const dnn_attention *attention) {
    vgpu_note_estimate("cuDNN's workspaces for attention follow a rule drawn from one H100");
    if (!attention->is_backward)
        return attention->queries == 1 ? 0 : SCHEDULER_BYTES;
    uint64_t element_bytes = dnn_element_bytes(attention->type);
    const uint64_t tile = 64;
    uint64_t per_head = 0;
    if (attention->sums_in_workspace) /* dQ, and the sum of each row of the softmax. */
        per_head += attention->queries * (attention->key_width + 1) * sizeof(float);
    if (attention->is_deterministic) /* The gradient of the scores. */
        per_head +=
            roundup(attention->queries, tile) * roundup(attention->keys, tile) * element_bytes;
    if (attention->key_heads != attention->heads) /* dK and dV, before their heads are summed. */
        per_head +=
            attention->keys * (attention->key_width + attention->value_width) * element_bytes;
    return attention->batch * attention->heads * per_head + SCHEDULER_BYTES;
}

/* With the channels innermost, every block has a share in every channel's two sums. */
uint64_t dnn_batch_norm_workspace(const dnn_tensor *x) {
    vgpu_note_estimate("cuDNN's workspaces for batch normalization are estimated");
    return is_channels_last(x) && plane(x) > 1
               ? 2 * vgpu_multiprocessors() * size(x, 1) * 2 * sizeof(float)
               : 0;
}
