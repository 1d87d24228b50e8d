/* The rules for the workspaces of convolutions and attention. */
#include "vgpu/libraries/cudnn.h"

uint64_t dnn_convolution_workspace(dnn_pass pass, const dnn_tensor *x, const dnn_tensor *w,
                                   const dnn_tensor *y) {
    vgpu_note_estimate("cuDNN's workspaces for convolutions are estimated");
    return (dnn_elements(x) + dnn_elements(w) + dnn_elements(y)) * dnn_element_bytes(x->type);
}
