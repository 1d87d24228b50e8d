/* cuSPARSE. A sparse result is taken to have as many entries as it could. */
#include "vgpu/libraries/abi.h"
#include "vgpu/libraries/library.h"
#include "vgpu/unknown_calls.h"

#define HANDLE "cuSPARSE handle"
#define SPARSE "cuSPARSE sparse matrix"
#define OTHER "cuSPARSE descriptor"
#define ROUTINE(name) VGPU_ROUTINE(HANDLE, cusparse##name)

typedef struct {
    vgpu_library library;
    int pointer_mode;
} cusparse;

typedef struct {
    int64_t rows, columns, entries;
} sparse;

static cusparse *checked(void *handle) {
    return vgpu_handle_check(handle, HANDLE);
}

static sparse *matrix(void *descriptor) {
    return vgpu_handle_check(descriptor, SPARSE);
}

VGPU_CALL(cusparseCreate, void **handle) {
    return vgpu_library_create(handle, HANDLE, sizeof(cusparse));
}

VGPU_FORWARD(cusparseDestroy, vgpu_library_destroy(handle, HANDLE), void *handle)
VGPU_FORWARD(cusparseSetStream, vgpu_library_set_stream(handle, HANDLE, stream), void *handle,
             vgpu_stream *stream)
VGPU_FORWARD(cusparseSetPointerMode, (checked(handle)->pointer_mode = mode, 0), void *handle,
             int mode)

VGPU_CALL(cusparseGetProperty, int property, int *value) {
    int (*real)(int, int *) = vgpu_real_function("libcusparse.so.12", __func__);
    VGPU_REQUIRE(real, "the program has not loaded cuSPARSE 12");
    return real(property, value);
}

VGPU_EXPORT(const char *, cusparseGetErrorString, int status) {
    return status ? "an error of the virtual GPU" : "success";
}

VGPU_CALL(cusparseCreateCsr, sparse **made, int64_t rows, int64_t columns, int64_t entries) {
    VGPU_ENTER(VGPU_NEEDS_NOTHING);
    *made = vgpu_handle_new(SPARSE, sizeof **made);
    **made = (sparse){rows, columns, entries};
    return VGPU_OK;
}

VGPU_FORWARD(cusparseCreateCoo, cusparseCreateCsr(made, rows, columns, entries), sparse **made,
             int64_t rows, int64_t columns, int64_t entries)
VGPU_FORWARD(cusparseDestroySpMat, vgpu_library_destroy(descriptor, SPARSE), void *descriptor)

VGPU_CALL(cusparseSpMatGetSize, void *descriptor, int64_t *rows, int64_t *columns,
          int64_t *entries) {
    VGPU_ENTER(VGPU_NEEDS_NOTHING);
    const sparse *described = matrix(descriptor);
    *rows = described->rows;
    *columns = described->columns;
    *entries = described->entries;
    return VGPU_OK;
}

VGPU_SETTER(SPARSE, cusparseCooSetStridedBatch)
VGPU_SETTER(SPARSE, cusparseCsrSetStridedBatch)
VGPU_SETTER(SPARSE, cusparseCsrSetPointers)
VGPU_SETTER(SPARSE, cusparseSpMatSetAttribute)

#define DESCRIPTOR(name) VGPU_DESCRIPTOR(cusparseCreate##name, cusparseDestroy##name, OTHER, 1)
#define PLAN(name)                                                                                 \
    VGPU_DESCRIPTOR(cusparse##name##_createDescr, cusparse##name##_destroyDescr, OTHER, 1)

DESCRIPTOR(DnMat)
DESCRIPTOR(DnVec)
DESCRIPTOR(MatDescr)
DESCRIPTOR(Bsrsm2Info)
DESCRIPTOR(Bsrsv2Info)
PLAN(SpGEMM)
PLAN(SpSM)
PLAN(SpSV)
VGPU_SETTER(OTHER, cusparseDnMatSetStridedBatch)
VGPU_SETTER(OTHER, cusparseSetMatDiagType)
VGPU_SETTER(OTHER, cusparseSetMatFillMode)
VGPU_SETTER(OTHER, cusparseSetMatIndexBase)
VGPU_SETTER(OTHER, cusparseSetMatType)

/* Room for two indices and a value for each row and each entry. */
static size_t buffer_bytes(int64_t rows, int64_t entries) {
    enum { ENTRY_BYTES = 16 };
    vgpu_note_estimate("cuSPARSE's buffers are estimated");
    return (size_t)(rows + entries) * ENTRY_BYTES;
}

/* Defines a size query, whose parameters between the handle and the size come last. */
#define QUERY(name, type, rows, entries, ...)                                                      \
    VGPU_FORWARD(cusparse##name,                                                                   \
                 (*bytes = (type)buffer_bytes(rows, entries), vgpu_library_check(handle, HANDLE)), \
                 void *handle, __VA_ARGS__, type *bytes)
/* The same for the generic API, where the sparse operand is `a`. */
#define GENERIC(name, ...)                                                                         \
    QUERY(name##_bufferSize, size_t, matrix(a)->rows, matrix(a)->entries, __VA_ARGS__)
#define PRODUCT(x, y, z)                                                                           \
    int transpose_x, int transpose_y, void *alpha, void *x, void *y, void *beta, void *z,          \
        int type, int algorithm
#define CSR(name)                                                                                  \
    void *name, int name##_entries, void *name##_values, void *name##_rows, void *name##_columns
#define BLOCKS                                                                                     \
    int blocks, void *layout, void *values, void *rows, void *columns, int side, void *plan

GENERIC(SpMM, PRODUCT(a, b, c))
GENERIC(SDDMM, PRODUCT(c, b, a))
GENERIC(SpMV, int transpose, void *alpha, void *a, void *x, void *beta, void *y, int type,
        int algorithm)
GENERIC(SpSV, int transpose, void *alpha, void *a, void *x, void *y, int type, int algorithm,
        void *plan)
GENERIC(SpSM, int transpose_a, int transpose_b, void *alpha, void *a, void *b, void *c, int type,
        int algorithm, void *plan)
QUERY(Xcoosort_bufferSizeExt, size_t, m, entries, int m, int n, int entries, void *rows,
      void *columns)
QUERY(Xcsrsort_bufferSizeExt, size_t, m, entries, int m, int n, int entries, void *rows,
      void *columns)
ROUTINE(SpMM)
ROUTINE(SpMV)
ROUTINE(SDDMM)
ROUTINE(SDDMM_preprocess)
ROUTINE(SpSV_analysis)
ROUTINE(SpSV_solve)
ROUTINE(SpSM_analysis)
ROUTINE(SpSM_solve)
ROUTINE(SpGEMM_copy)
ROUTINE(Xcoo2csr)
ROUTINE(Xcsr2coo)
ROUTINE(XcoosortByRow)
ROUTINE(Xcsrsort)
ROUTINE(CreateIdentityPermutation)

/* clang-format off */
#define ROUTINES(T)                                                                                \
    ROUTINE(T##bsrmm) ROUTINE(T##bsrmv) ROUTINE(T##csrgeam2)                                       \
    ROUTINE(T##bsrsv2_analysis) ROUTINE(T##bsrsv2_solve)                                           \
    ROUTINE(T##bsrsm2_analysis) ROUTINE(T##bsrsm2_solve)                                           \
    QUERY(T##bsrsv2_bufferSize, int, m, blocks, int order, int transpose, int m, BLOCKS)           \
    QUERY(T##bsrsm2_bufferSize, int, m, blocks, int order, int transpose_a, int transpose_x,       \
          int m, int n, BLOCKS)                                                                    \
    QUERY(T##csrgeam2_bufferSizeExt, size_t, m, (int64_t)a_entries + b_entries, int m, int n,      \
          void *alpha, CSR(a), void *beta, CSR(b), void *c, void *values, void *rows, void *columns)
/* clang-format on */

ROUTINES(S)
ROUTINES(D)
ROUTINES(C)
ROUTINES(Z)

static int give_to_host(void *handle, int *result, int value) {
    if (checked(handle)->pointer_mode == VGPU_SPARSE_HOST_POINTERS)
        *result = value;
    return vgpu_library_launch(handle, HANDLE);
}

/* No matrix is singular. */
VGPU_FORWARD(cusparseXbsrsv2_zeroPivot, give_to_host(handle, position, -1), void *handle,
             void *plan, int *position)
VGPU_FORWARD(cusparseXbsrsm2_zeroPivot, give_to_host(handle, position, -1), void *handle,
             void *plan, int *position)

static int64_t at_most(int64_t entries, int64_t rows, int64_t columns) {
    vgpu_note_estimate("a sparse sum or product is taken to have as many entries as it could");
    return MIN(entries, rows * columns);
}

VGPU_FORWARD(cusparseXcsrgeam2Nnz,
             give_to_host(handle, entries, (int)at_most((int64_t)a_entries + b_entries, m, n)),
             void *handle, int m, int n, void *a, int a_entries, void *a_rows, void *a_columns,
             void *b, int b_entries, void *b_rows, void *b_columns, void *c, void *c_rows,
             int *entries)

/* Each of the two steps is called twice: with no buffer for its size, and then with one. */
VGPU_CALL(cusparseSpGEMM_compute, void *handle, PRODUCT(a, b, c), void *plan, size_t *bytes,
          void *buffer) {
    VGPU_ENTER(VGPU_NEEDS_CONTEXT);
    const sparse *left = matrix(a), *right = matrix(b);
    int64_t terms = MIN(left->entries * MIN(right->entries, right->columns),
                        right->entries * MIN(left->entries, left->rows));
    matrix(c)->entries = at_most(terms, left->rows, right->columns);
    *bytes = buffer_bytes(left->rows, matrix(c)->entries);
    return vgpu_library_launch(handle, HANDLE);
}

QUERY(SpGEMM_workEstimation, size_t, matrix(a)->rows, matrix(a)->entries, PRODUCT(a, b, c),
      void *plan)
