/* cuBLAS and cuBLASLt. PyTorch gives them their workspace, so it needs no guess at its size. */
#include "vgpu/copy.h"
#include "vgpu/libraries/abi.h"
#include "vgpu/libraries/library.h"
#include "vgpu/memory.h"
#include "vgpu/operators.h"
#include "vgpu/report.h"
#include "vgpu/unknown_calls.h"

#define HANDLE "cuBLAS handle"
#define DESCRIPTOR "cuBLASLt descriptor"

typedef struct {
    vgpu_library library;
    int math_mode, pointer_mode;
    bool is_given_workspace;
    vgpu_device *charged; /* For a workspace of its own, or NULL. */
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

/* What NVIDIA recommends for the card. */
static uint64_t own_workspace_bytes(void) {
    enum { HOPPER = 9 };
    return (vgpu_machine()->card->major >= HOPPER ? 32 : 4) * RIG_MIB;
}

static int launch(void *handle) {
    VGPU_ENTER(VGPU_NEEDS_CONTEXT);
    cublas *own = checked(handle);
    if (!own->is_given_workspace && !own->charged) {
        vgpu_note_estimate("cuBLAS was given no workspace, and the size of its own is estimated");
        if (!vgpu_charge(vgpu_current(), own_workspace_bytes()))
            return VGPU_BLAS_NO_MEMORY;
        own->charged = vgpu_current();
        vgpu_log("outside", own->charged, (uint64_t)own, own_workspace_bytes());
    }
    return vgpu_launch(own->library.stream);
}

VGPU_CALL(cublasDestroy_v2, void *handle) {
    VGPU_ENTER(VGPU_NEEDS_NOTHING);
    vgpu_device *charged = handle ? checked(handle)->charged : NULL;
    if (charged) {
        vgpu_refund(charged, own_workspace_bytes());
        vgpu_log("outside_free", charged, (uint64_t)handle, 0);
    }
    return vgpu_library_destroy(handle, HANDLE);
}

/* As documented, this takes back the workspace that was given. */
VGPU_CALL(cublasSetStream_v2, void *handle, vgpu_stream *stream) {
    VGPU_ENTER(VGPU_NEEDS_NOTHING);
    checked(handle)->is_given_workspace = false;
    return vgpu_library_set_stream(handle, HANDLE, stream);
}

VGPU_FORWARD(cublasLtDestroy, cublasDestroy_v2(handle), void *handle)
VGPU_FORWARD(cublasGetStream_v2, vgpu_library_get_stream(handle, HANDLE, stream), void *handle,
             vgpu_stream **stream)
VGPU_FORWARD(cublasSetMathMode, (checked(handle)->math_mode = mode, 0), void *handle, int mode)
VGPU_FORWARD(cublasGetMathMode, (*mode = checked(handle)->math_mode, 0), void *handle, int *mode)
VGPU_FORWARD(cublasSetPointerMode_v2, (checked(handle)->pointer_mode = mode, 0), void *handle,
             int mode)
VGPU_FORWARD(cublasGetPointerMode_v2, (*mode = checked(handle)->pointer_mode, 0), void *handle,
             int *mode)
VGPU_FORWARD(cublasSetWorkspace_v2, (checked(handle)->is_given_workspace = true, 0), void *handle)
VGPU_SETTER(HANDLE, cublasSetSmCountTarget)

#define ROUTINE(name) VGPU_FORWARD(cublas##name, launch(handle), void *handle)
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
ANY_TYPE(rot_v2)
ANY_TYPE(swap_v2)
ANY_TYPE(symm_v2)
ANY_TYPE(symv_v2)
ANY_TYPE(syr_v2)
ANY_TYPE(syr2_v2)
ANY_TYPE(syrk_v2)
ANY_TYPE(syr2k_v2)
ANY_TYPE(trmm_v2)
ANY_TYPE(trmv_v2)
ANY_TYPE(trsv_v2)
REAL(ger_v2)
REAL(rotm_v2)
COMPLEX(gerc_v2)
COMPLEX(geru_v2)
COMPLEX(hemm_v2)
COMPLEX(hemv_v2)
COMPLEX(her_v2)
COMPLEX(her2_v2)
COMPLEX(herk_v2)
COMPLEX(her2k_v2)
ROUTINE(Csrot_v2)
ROUTINE(Zdrot_v2)
ROUTINE(Csscal_v2)
ROUTINE(Zdscal_v2)
ROUTINE(Hgemm)
ROUTINE(SgemmEx)
ROUTINE(GemmEx)
ROUTINE(GemmBatchedEx)
ROUTINE(GemmStridedBatchedEx)

/* A result that goes to the host was never computed, so it counts as read. */
static int reduce(void *handle, void *result, uint64_t bytes) {
    int status = launch(handle);
    if (!status && checked(handle)->pointer_mode == VGPU_BLAS_HOST_POINTERS) {
        memset(result, 0, bytes);
        vgpu_guess_was_read(result, bytes);
    }
    return status;
}

/* An index counts from 1, and callers go on to use it. */
static int find_index(void *handle, int count, int *index) {
    int status = reduce(handle, index, sizeof *index);
    if (!status && checked(handle)->pointer_mode == VGPU_BLAS_HOST_POINTERS)
        *index = count > 0;
    return status;
}

#define DOT(name, bytes)                                                                           \
    VGPU_FORWARD(cublas##name##_v2, reduce(handle, result, bytes), void *handle, int n, void *x,   \
                 int x_step, void *y, int y_step, void *result)
#define NORM(name, bytes)                                                                          \
    VGPU_FORWARD(cublas##name##_v2, reduce(handle, result, bytes), void *handle, int n, void *x,   \
                 int step, void *result)
#define INDEX(name)                                                                                \
    VGPU_FORWARD(cublasI##name##_v2, find_index(handle, n, index), void *handle, int n, void *x,   \
                 int step, int *index)
#define ONE_VECTOR(prefix, letter, bytes)                                                          \
    NORM(prefix##asum, bytes) NORM(prefix##nrm2, bytes) INDEX(letter##amax) INDEX(letter##amin)

DOT(Sdot, 4)
DOT(Ddot, 8)
DOT(Cdotc, 8)
DOT(Cdotu, 8)
DOT(Zdotc, 16)
DOT(Zdotu, 16)
ONE_VECTOR(S, s, 4)
ONE_VECTOR(D, d, 8)
ONE_VECTOR(Sc, c, 4)
ONE_VECTOR(Dz, z, 8)
VGPU_FORWARD(cublasDotEx, reduce(handle, result, vgpu_type_bytes(type)), void *handle, int n,
             void *x, int x_type, int x_step, void *y, int y_type, int y_step, void *result,
             int type)

/* `info` is on the host, and says only whether the arguments were valid. */
#define SOLVER(name, ...)                                                                          \
    VGPU_FORWARD(cublas##name##Batched, (*info = 0, launch(handle)), void *handle, __VA_ARGS__,    \
                 int *info)
#define SOLVERS(type)                                                                              \
    SOLVER(type##geqrf, int m, int n, void *a, int lda, void *tau)                                 \
    SOLVER(type##getrs, int transpose, int n, int sides, void *a, int lda, void *pivots, void *b,  \
           int ldb)                                                                                \
    SOLVER(type##gels, int transpose, int m, int n, int sides, void *a, int lda, void *c, int ldc)

SOLVERS(S)
SOLVERS(D)
SOLVERS(C)
SOLVERS(Z)

VGPU_DECLARE(cudaMemcpy2DAsync, uint64_t to, size_t to_pitch, uint64_t from, size_t from_pitch,
             size_t width, size_t height, int direction, vgpu_stream *stream);

static int copy_matrix(int rows, int columns, int element_bytes, uint64_t from, int from_step,
                       uint64_t to, int to_step, vgpu_stream *stream) {
    size_t bytes = (size_t)element_bytes;
    if (rows == 1 && from_step == 1 && to_step == 1)
        return vgpu_copy(to, from, bytes * (size_t)columns, VGPU_ANY_DIRECTION, stream);
    return cudaMemcpy2DAsync(to, bytes * (size_t)to_step, from, bytes * (size_t)from_step,
                             bytes * (size_t)rows, (size_t)columns, VGPU_ANY_DIRECTION, stream);
}

#define COPIES(verb)                                                                               \
    VGPU_FORWARD(cublas##verb##MatrixAsync,                                                        \
                 copy_matrix(rows, columns, bytes, from, from_step, to, to_step, stream),          \
                 int rows, int columns, int bytes, uint64_t from, int from_step, uint64_t to,      \
                 int to_step, vgpu_stream *stream)                                                 \
    VGPU_FORWARD(cublas##verb##VectorAsync,                                                        \
                 copy_matrix(1, count, bytes, from, from_step, to, to_step, stream), int count,    \
                 int bytes, uint64_t from, int from_step, uint64_t to, int to_step,                \
                 vgpu_stream *stream)

COPIES(Get)
COPIES(Set)

/* The workspace that an algorithm needs is left 0, which any is enough for. */
VGPU_CALL(cublasLtMatmulAlgoGetHeuristic, void *handle, void *operation, void *a, void *b, void *c,
          void *d, void *preference, int wanted, void *results, int *count) {
    VGPU_ENTER(VGPU_NEEDS_CONTEXT);
    checked(handle);
    memset(results, 0, VGPU_BLAS_HEURISTIC_BYTES);
    *count = 1;
    return VGPU_OK;
}

/* There is one algorithm, and each of its settings is 0. */
VGPU_SETTER(HANDLE, cublasLtMatmulAlgoInit)
VGPU_FORWARD(cublasLtMatmulAlgoConfigSetAttribute, 0, void)
VGPU_FORWARD(cublasLtMatmulAlgoCheck,
             cublasLtMatmulAlgoGetHeuristic(handle, operation, a, b, c, d, NULL, 1, result,
                                            &(int){0}),
             void *handle, void *operation, void *a, void *b, void *c, void *d, void *algorithm,
             void *result)

VGPU_CALL(cublasLtMatmulAlgoConfigGetAttribute, void *algorithm, int name, void *value,
          size_t bytes, size_t *written) {
    if (value)
        memset(value, 0, bytes);
    if (written)
        *written = bytes;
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
    VGPU_DESCRIPTOR(cublasLt##name##Create, cublasLt##name##Destroy, DESCRIPTOR, 1)                \
    VGPU_SETTER(DESCRIPTOR, cublasLt##name##SetAttribute)

LT_DESCRIPTOR(MatmulDesc)
LT_DESCRIPTOR(MatmulPreference)
LT_DESCRIPTOR(MatrixLayout)
