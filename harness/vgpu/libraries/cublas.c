/* cuBLAS and cuBLASLt. PyTorch gives them their workspace, so they need no guess at its size. */
#include "vgpu/libraries/library.h"
#include "vgpu/unknown_calls.h"

#define HANDLE "cuBLAS handle"
#define DESCRIPTOR "cuBLASLt descriptor"

typedef struct {
    vgpu_library library;
    int math_mode, pointer_mode;
} cublas;

static cublas *checked(void *handle) {
    return vgpu_handle_check(handle, HANDLE);
}

VGPU_CALL(cublasCreate_v2, void **handle) {
    return vgpu_library_create(handle, HANDLE, sizeof(cublas));
}

VGPU_CALL(cublasLtCreate, void **handle) {
    return cublasCreate_v2(handle);
}

VGPU_FORWARD(cublasDestroy_v2, vgpu_library_destroy(handle, HANDLE), void *handle)
VGPU_FORWARD(cublasLtDestroy, vgpu_library_destroy(handle, HANDLE), void *handle)
VGPU_FORWARD(cublasSetStream_v2, vgpu_library_set_stream(handle, HANDLE, stream), void *handle,
             vgpu_stream *stream)
VGPU_FORWARD(cublasGetStream_v2, vgpu_library_get_stream(handle, HANDLE, stream), void *handle,
             vgpu_stream **stream)
VGPU_FORWARD(cublasSetMathMode, (checked(handle)->math_mode = mode, 0), void *handle, int mode)
VGPU_FORWARD(cublasGetMathMode, (*mode = checked(handle)->math_mode, 0), void *handle, int *mode)
VGPU_FORWARD(cublasSetPointerMode_v2, (checked(handle)->pointer_mode = mode, 0), void *handle,
             int mode)
VGPU_FORWARD(cublasGetPointerMode_v2, (*mode = checked(handle)->pointer_mode, 0), void *handle,
             int *mode)
VGPU_FORWARD(cublasSetWorkspace_v2, vgpu_library_check(handle, HANDLE), void *handle)
VGPU_FORWARD(cublasSetSmCountTarget, vgpu_library_check(handle, HANDLE), void *handle)

#define ROUTINE(name) VGPU_ROUTINE(HANDLE, cublas##name)
#define REAL(name) ROUTINE(S##name) ROUTINE(D##name)
#define COMPLEX(name) ROUTINE(C##name) ROUTINE(Z##name)
#define ANY_TYPE(name) REAL(name) COMPLEX(name)

ANY_TYPE(axpy_v2)
ANY_TYPE(copy_v2)
ANY_TYPE(scal_v2)
ANY_TYPE(gemv_v2)
ANY_TYPE(gemm_v2)
ANY_TYPE(gemmBatched)
ANY_TYPE(gemmStridedBatched)
ANY_TYPE(trsm_v2)
ANY_TYPE(trsmBatched)
ANY_TYPE(getrfBatched)
REAL(ger_v2)
ROUTINE(Hgemm)
ROUTINE(SgemmEx)
ROUTINE(GemmEx)
ROUTINE(GemmBatchedEx)
ROUTINE(GemmStridedBatchedEx)

/* The workspace that an algorithm needs is left 0, which any is enough for. */
VGPU_CALL(cublasLtMatmulAlgoGetHeuristic, void *handle, void *operation, void *a, void *b, void *c,
          void *d, void *preference, int wanted, void *results, int *count) {
    enum { RESULT_BYTES = 96 };
    VGPU_ENTER(VGPU_NEEDS_CONTEXT);
    checked(handle);
    memset(results, 0, RESULT_BYTES);
    *count = 1;
    return VGPU_OK;
}

VGPU_CALL(cublasLtMatmul, void *handle, void *operation, void *alpha, void *a, void *a_layout,
          void *b, void *b_layout, void *beta, void *c, void *c_layout, void *d, void *d_layout,
          void *algorithm, void *workspace, size_t workspace_bytes, vgpu_stream *stream) {
    VGPU_ENTER(VGPU_NEEDS_CONTEXT);
    checked(handle);
    return vgpu_launch(stream);
}

VGPU_EXPORT(size_t, cublasLtGetVersion, void) {
    size_t (*real)(void) = vgpu_real_function("libcublasLt.so.13", __func__);
    if (!real)
        real = vgpu_real_function("libcublasLt.so.12", __func__);
    return real ? real() : 0;
}

#define LT_DESCRIPTOR(name)                                                                        \
    VGPU_FORWARD(cublasLt##name##Create, (*made = vgpu_handle_new(DESCRIPTOR, 1), 0), void **made) \
    VGPU_FORWARD(cublasLt##name##Destroy, vgpu_library_destroy(descriptor, DESCRIPTOR),            \
                 void *descriptor)                                                                 \
    VGPU_FORWARD(cublasLt##name##SetAttribute, vgpu_library_check(descriptor, DESCRIPTOR),         \
                 void *descriptor)

LT_DESCRIPTOR(MatmulDesc)
LT_DESCRIPTOR(MatmulPreference)
LT_DESCRIPTOR(MatrixLayout)
