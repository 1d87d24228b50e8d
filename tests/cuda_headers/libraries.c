/* Compiles only if the numbers in vgpu/libraries agree with those of NVIDIA's headers that exist.
 */
#include "vgpu/libraries/abi.h"
#include "vgpu/libraries/cudnn_abi.h"

#include <assert.h>
#include <library_types.h>

#define SAME_TYPE(name, number, bytes) static_assert((name) == (number), #name);
VGPU_DATA_TYPES(SAME_TYPE)

#if __has_include(<cublasLt.h>) && __has_include(<cusparse.h>)
#include <cublasLt.h>
#include <cusparse.h>

#define SAME_VALUE(ours, theirs, value) static_assert((int)(theirs) == (value), #theirs);
VGPU_LIBRARY_CONSTANTS(SAME_VALUE)
#endif

#if __has_include(<cudnn_graph.h>)
#include <cudnn.h>

#define SAME_IN_CUDNN(name, value) static_assert(CUDNN_##name == (value), #name);
DNN_CONSTANTS(SAME_IN_CUDNN)
#if CUDNN_VERSION >= 91700
DNN_ATTENTION_CONSTANTS(SAME_IN_CUDNN)
#endif

#define SAME_ALGORITHM(theirs)                                                                     \
    static_assert(sizeof(theirs) == sizeof(dnn_algorithm) &&                                       \
                      offsetof(theirs, memory) == offsetof(dnn_algorithm, workspace_bytes) &&      \
                      offsetof(theirs, determinism) == offsetof(dnn_algorithm, determinism),       \
                  #theirs)
SAME_ALGORITHM(cudnnConvolutionFwdAlgoPerf_t);
SAME_ALGORITHM(cudnnConvolutionBwdDataAlgoPerf_t);
SAME_ALGORITHM(cudnnConvolutionBwdFilterAlgoPerf_t);
#endif
