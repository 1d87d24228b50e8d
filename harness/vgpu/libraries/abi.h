/* The numbers of the math libraries other than cuDNN. tests/cuda_headers checks them. */
#ifndef ALLOCRIG_VGPU_LIBRARIES_ABI_H
#define ALLOCRIG_VGPU_LIBRARIES_ABI_H

/* Each cudaDataType of more than one byte, with its number and its size. */
#define VGPU_DATA_TYPES(ROW)                                                                       \
    ROW(CUDA_R_32F, 0, 4)                                                                          \
    ROW(CUDA_R_64F, 1, 8)                                                                          \
    ROW(CUDA_R_16F, 2, 2)                                                                          \
    ROW(CUDA_C_32F, 4, 8)                                                                          \
    ROW(CUDA_C_64F, 5, 16)                                                                         \
    ROW(CUDA_C_16F, 6, 4)                                                                          \
    ROW(CUDA_R_32I, 10, 4)                                                                         \
    ROW(CUDA_R_16BF, 14, 2)                                                                        \
    ROW(CUDA_C_16BF, 15, 4)

#define VGPU_LIBRARY_CONSTANTS(ROW)                                                                \
    ROW(VGPU_BLAS_HOST_POINTERS, CUBLAS_POINTER_MODE_HOST, 0)                                      \
    ROW(VGPU_BLAS_NO_MEMORY, CUBLAS_STATUS_ALLOC_FAILED, 3)                                        \
    ROW(VGPU_BLAS_HEURISTIC_BYTES, sizeof(cublasLtMatmulHeuristicResult_t), 96)                    \
    ROW(VGPU_SPARSE_HOST_POINTERS, CUSPARSE_POINTER_MODE_HOST, 0)

#define VGPU_LIBRARY_CONSTANT(ours, theirs, value) ours = (value),
enum { VGPU_LIBRARY_CONSTANTS(VGPU_LIBRARY_CONSTANT) };

#endif
