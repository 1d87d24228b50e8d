/* cuDNN's older calls, one to a layer. */
#include "vgpu/libraries/cudnn.h"

static int no_space(void *handle, size_t *bytes) {
    vgpu_note_estimate("cuDNN's workspaces for batch normalization are estimated");
    *bytes = 0;
    return vgpu_library_check(handle, DNN_HANDLE);
}

VGPU_FORWARD(cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize, no_space(handle, bytes),
             void *handle, int mode, int operations, void *x, void *z, void *y, void *scale,
             void *activation, size_t *bytes)
VGPU_FORWARD(cudnnGetBatchNormalizationBackwardExWorkspaceSize, no_space(handle, bytes),
             void *handle, int mode, int operations, void *x, void *y, void *dy, void *dz, void *dx,
             void *scale, void *activation, size_t *bytes)
VGPU_FORWARD(cudnnGetBatchNormalizationTrainingExReserveSpaceSize, no_space(handle, bytes),
             void *handle, int mode, int operations, void *activation, void *x, size_t *bytes)
DNN_ROUTINE(BatchNormalizationForwardInference)
DNN_ROUTINE(BatchNormalizationForwardTrainingEx)
DNN_ROUTINE(BatchNormalizationBackwardEx)
