/* cuDNN's handle, its version, and the descriptors of tensors. */
#include "vgpu/libraries/cudnn.h"

#include "vgpu/unknown_calls.h"

#define TENSOR "cuDNN tensor or filter descriptor"

VGPU_CALL(cudnnCreate, void **handle) {
    return vgpu_library_create(handle, DNN_HANDLE, sizeof(vgpu_library));
}

VGPU_FORWARD(cudnnDestroy, vgpu_library_destroy(handle, DNN_HANDLE), void *handle)
VGPU_FORWARD(cudnnSetStream, vgpu_library_set_stream(handle, DNN_HANDLE, stream), void *handle,
             vgpu_stream *stream)
VGPU_FORWARD(cudnnGetStream, vgpu_library_get_stream(handle, DNN_HANDLE, stream), void *handle,
             vgpu_stream **stream)

/* PyTorch checks the version and chooses kernels by it, so the installed library answers. */
static void *installed(const char *name) {
    void *function = vgpu_real_function("libcudnn.so.9", name);
    if (!function)
        vgpu_abort("the program calls %s, and has not loaded cuDNN 9", name);
    return function;
}

VGPU_EXPORT(size_t, cudnnGetVersion, void) {
    static _Atomic size_t version; /* It is asked for in every convolution. */
    if (!version)
        version = ((size_t(*)(void))installed(__func__))();
    return version;
}

VGPU_EXPORT(size_t, cudnnGetCudartVersion, void) {
    return ((size_t(*)(void))installed(__func__))();
}

VGPU_CALL(cudnnGetProperty, int property, int *value) {
    return ((int (*)(int, int *))installed(__func__))(property, value);
}

VGPU_EXPORT(const char *, cudnnGetErrorString, int status) {
    return status ? "an error of the virtual GPU" : "CUDNN_STATUS_SUCCESS";
}

VGPU_EXPORT(void, cudnnGetLastErrorString, char *message, size_t bytes) {
    if (bytes)
        *message = '\0';
}

uint64_t dnn_element_bytes(int type) {
    switch (type) {
    case DNN_DATA_DOUBLE:
    case DNN_DATA_INT64:
        return 8;
    case DNN_DATA_FLOAT:
    case DNN_DATA_INT32:
        return 4;
    case DNN_DATA_HALF:
    case DNN_DATA_BFLOAT16:
        return 2;
    default:
        return 1;
    }
}

uint64_t dnn_elements(const dnn_tensor *tensor) {
    uint64_t count = 1;
    for (int i = 0; i < tensor->rank; i++)
        count *= (uint64_t)tensor->sizes[i];
    return count;
}

dnn_tensor *dnn_tensor_of(void *descriptor) {
    return vgpu_handle_check(descriptor, TENSOR);
}

DNN_DESCRIPTOR(Tensor, TENSOR, sizeof(dnn_tensor))
DNN_DESCRIPTOR(Filter, TENSOR, sizeof(dnn_tensor))

VGPU_CALL(cudnnSetTensorNdDescriptor, void *descriptor, int type, int rank, const int *sizes,
          const int *strides) {
    VGPU_ENTER(VGPU_NEEDS_NOTHING);
    VGPU_REQUIRE(rank > 0 && rank <= DNN_DIM_MAX, "a tensor has 1 to 8 dimensions");
    dnn_tensor *tensor = dnn_tensor_of(descriptor);
    *tensor = (dnn_tensor){type, rank};
    for (int i = 0; i < rank; i++) {
        tensor->sizes[i] = sizes[i];
        tensor->strides[i] = strides[i];
    }
    return VGPU_OK;
}

VGPU_CALL(cudnnGetTensorNdDescriptor, void *descriptor, int room, int *type, int *rank, int *sizes,
          int *strides) {
    VGPU_ENTER(VGPU_NEEDS_NOTHING);
    const dnn_tensor *tensor = dnn_tensor_of(descriptor);
    *type = tensor->type;
    *rank = tensor->rank;
    for (int i = 0; i < MIN(room, tensor->rank); i++) {
        sizes[i] = (int)tensor->sizes[i];
        strides[i] = (int)tensor->strides[i];
    }
    return VGPU_OK;
}

void dnn_describe(void *descriptor, int type, int rank, const int *sizes) {
    int strides[DNN_DIM_MAX];
    for (int i = MIN(rank, DNN_DIM_MAX) - 1, stride = 1; i >= 0; stride *= sizes[i--])
        strides[i] = stride;
    cudnnSetTensorNdDescriptor(descriptor, type, rank, sizes, strides);
}

VGPU_CALL(cudnnSetFilterNdDescriptor, void *descriptor, int type, int format, int rank,
          const int *sizes) {
    VGPU_ENTER(VGPU_NEEDS_NOTHING);
    dnn_describe(descriptor, type, rank, sizes);
    dnn_tensor_of(descriptor)->format = format;
    return VGPU_OK;
}

VGPU_CALL(cudnnGetFilterNdDescriptor, void *descriptor, int room, int *type, int *format, int *rank,
          int *sizes) {
    VGPU_ENTER(VGPU_NEEDS_NOTHING);
    *format = dnn_tensor_of(descriptor)->format;
    return cudnnGetTensorNdDescriptor(descriptor, room, type, rank, sizes, (int[DNN_DIM_MAX]){0});
}
