/* cuSOLVER's dense routines. Each workspace is some copies of the matrix, and a panel beside it. */
#include "vgpu/libraries/library.h"

#define HANDLE "cuSOLVER handle"
#define SETTINGS "cuSOLVER descriptor"
#define ROUTINE(name) VGPU_ROUTINE(HANDLE, cusolverDn##name)

/* How many copies each family takes. */
enum { FACTORING = 1, SINGULAR_VALUES = 4, EIGENVALUES = 4 };

VGPU_CALL(cusolverDnCreate, void **handle) {
    return vgpu_library_create(handle, HANDLE, sizeof(vgpu_library));
}

VGPU_FORWARD(cusolverDnDestroy, vgpu_library_destroy(handle, HANDLE), void *handle)
VGPU_FORWARD(cusolverDnSetStream, vgpu_library_set_stream(handle, HANDLE, stream), void *handle,
             vgpu_stream *stream)

VGPU_DESCRIPTOR(cusolverDnCreateParams, cusolverDnDestroyParams, SETTINGS, 1)
VGPU_DESCRIPTOR(cusolverDnCreateGesvdjInfo, cusolverDnDestroyGesvdjInfo, SETTINGS, 1)
VGPU_DESCRIPTOR(cusolverDnCreateSyevjInfo, cusolverDnDestroySyevjInfo, SETTINGS, 1)
VGPU_SETTER(SETTINGS, cusolverDnXgesvdjSetMaxSweeps)
VGPU_SETTER(SETTINGS, cusolverDnXgesvdjSetSortEig)
VGPU_SETTER(SETTINGS, cusolverDnXgesvdjSetTolerance)

static uint64_t workspace_elements(void *handle, int copies, int64_t rows, int64_t columns,
                                   int64_t batch) {
    enum { PANEL_COLUMNS = 256 };
    vgpu_handle_check(handle, HANDLE);
    vgpu_note_estimate("cuSOLVER's workspaces are estimated");
    return (uint64_t)(batch * copies * rows * columns + PANEL_COLUMNS * MAX(rows, columns));
}

static int in_elements(int *count, uint64_t elements) {
    *count = (int)MIN(elements, INT_MAX);
    return VGPU_OK;
}

static int in_bytes(size_t *device_bytes, size_t *host_bytes, int type, uint64_t elements) {
    *device_bytes = elements * vgpu_type_bytes(type);
    *host_bytes = 0;
    return VGPU_OK;
}

/* Each defines a routine and its size query, whose parameters after the handle come last. */
#define TYPED(name, copies, rows, columns, batch, ...)                                             \
    ROUTINE(name)                                                                                  \
    VGPU_FORWARD(cusolverDn##name##_bufferSize,                                                    \
                 in_elements(count, workspace_elements(handle, copies, rows, columns, batch)),     \
                 void *handle, __VA_ARGS__)
#define GENERIC(name, copies, rows, columns, batch, ...)                                           \
    ROUTINE(X##name)                                                                               \
    VGPU_FORWARD(                                                                                  \
        cusolverDnX##name##_bufferSize,                                                            \
        in_bytes(device, host, type, workspace_elements(handle, copies, rows, columns, batch)),    \
        void *handle, __VA_ARGS__)

#define MATRIX(name) void *name, int name##_step
#define WIDE_MATRIX(name) void *name, int64_t name##_step
#define EIGEN_QUERY int job, int triangle, int n, MATRIX(a), void *w, int *count
#define WIDE_EIGEN_QUERY                                                                           \
    void *settings, int job, int triangle, int64_t n, int type, WIDE_MATRIX(a), int w_type,        \
        void *w, int computed_type, size_t *device, size_t *host

/* Real routines are named for symmetric and orthogonal, complex ones for Hermitian and unitary. */
/* clang-format off */
#define ROUTINES(T, sy, or)                                                                        \
    ROUTINE(T##getrs) ROUTINE(T##potrs) ROUTINE(T##potrfBatched) ROUTINE(T##potrsBatched)          \
    TYPED(T##getrf, FACTORING, m, n, 1, int m, int n, MATRIX(a), int *count)                       \
    TYPED(T##geqrf, FACTORING, m, n, 1, int m, int n, MATRIX(a), int *count)                       \
    TYPED(T##potrf, FACTORING, n, n, 1, int triangle, int n, MATRIX(a), int *count)                \
    TYPED(T##sytrf, FACTORING, n, n, 1, int n, MATRIX(a), int *count)                              \
    TYPED(T##or##gqr, FACTORING, m, n, 1, int m, int n, int k, MATRIX(a), void *tau, int *count)   \
    TYPED(T##or##mqr, FACTORING, m, n, 1, int side, int transpose, int m, int n, int k, MATRIX(a), \
          void *tau, MATRIX(c), int *count)                                                        \
    TYPED(T##gesvd, SINGULAR_VALUES, m, n, 1, int m, int n, int *count)                            \
    TYPED(T##gesvdj, SINGULAR_VALUES, m, n, 1, int job, int economy, int m, int n, MATRIX(a),      \
          void *s, MATRIX(u), MATRIX(v), int *count)                                               \
    TYPED(T##gesvdjBatched, SINGULAR_VALUES, m, n, batch, int job, int m, int n, MATRIX(a),        \
          void *s, MATRIX(u), MATRIX(v), int *count, void *settings, int batch)                    \
    TYPED(T##gesvdaStridedBatched, SINGULAR_VALUES, m, n, batch, int job, int rank, int m, int n,  \
          MATRIX(a), int64_t a_stride, WIDE_MATRIX(s), MATRIX(u), int64_t u_stride, MATRIX(v),     \
          int64_t v_stride, int *count, int batch)                                                 \
    TYPED(T##sy##evd, EIGENVALUES, n, n, 1, EIGEN_QUERY)                                           \
    TYPED(T##sy##evj, EIGENVALUES, n, n, 1, EIGEN_QUERY)                                           \
    TYPED(T##sy##evjBatched, EIGENVALUES, n, n, batch, EIGEN_QUERY, void *settings, int batch)
/* clang-format on */

ROUTINES(S, sy, or)
ROUTINES(D, sy, or)
ROUTINES(C, he, un)
ROUTINES(Z, he, un)

ROUTINE(Xpotrs)
GENERIC(potrf, FACTORING, n, n, 1, void *settings, int triangle, int64_t n, int type,
        WIDE_MATRIX(a), int computed_type, size_t *device, size_t *host)
GENERIC(geqrf, FACTORING, m, n, 1, void *settings, int64_t m, int64_t n, int type, WIDE_MATRIX(a),
        int tau_type, void *tau, int computed_type, size_t *device, size_t *host)
GENERIC(sytrs, FACTORING, n, sides, 1, int triangle, int64_t n, int64_t sides, int type,
        WIDE_MATRIX(a), void *pivots, int b_type, WIDE_MATRIX(b), size_t *device, size_t *host)
GENERIC(syevd, EIGENVALUES, n, n, 1, WIDE_EIGEN_QUERY)
GENERIC(syevBatched, EIGENVALUES, n, n, batch, WIDE_EIGEN_QUERY, int64_t batch)
GENERIC(geev, EIGENVALUES, n, n, 1, void *settings, int left_job, int right_job, int64_t n,
        int type, WIDE_MATRIX(a), int w_type, void *w, int left_type, WIDE_MATRIX(left),
        int right_type, WIDE_MATRIX(right), int computed_type, size_t *device, size_t *host)
