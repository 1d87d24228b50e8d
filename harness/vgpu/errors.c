/* Error codes, and their names. */
#include "vgpu/vgpu.h"

static _Thread_local int last_error;

typedef struct {
    int number;
    const char *runtime_name, *driver_name, *text;
} description;

static description describe(int status) {
#define DESCRIPTION(ours, runtime, driver, number, text) {number, #runtime, #driver, text},
    static const description known[] = {VGPU_ERRORS(DESCRIPTION)};
    for (size_t i = 0; i < sizeof known / sizeof *known; i++) {
        if (known[i].number == status)
            return known[i];
    }
    return (description){status, "cudaErrorUnknown", "CUDA_ERROR_UNKNOWN", "unknown error"};
}

int vgpu_error(int status) {
    if (strstr(vgpu_current_call(), "cuda"))
        last_error = status;
    return status;
}

VGPU_CALL(cudaPeekAtLastError, void) {
    return last_error;
}

VGPU_CALL(cudaGetLastError, void) {
    int status = last_error;
    last_error = VGPU_OK;
    return status;
}

VGPU_EXPORT(const char *, cudaGetErrorName, int status) {
    return describe(status).runtime_name;
}

VGPU_EXPORT(const char *, cudaGetErrorString, int status) {
    return describe(status).text;
}

VGPU_CALL(cuGetErrorName, int status, const char **name) {
    *name = describe(status).driver_name;
    return VGPU_OK;
}

VGPU_CALL(cuGetErrorString, int status, const char **text) {
    *text = describe(status).text;
    return VGPU_OK;
}
