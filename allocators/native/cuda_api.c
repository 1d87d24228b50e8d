#include "cuda_api.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

static rig_cuda_api api;
static rig_message load_failure;

rig_status rig_cuda_status(rig_cu_result result, const char *call, rig_message *why) {
    if (result == RIG_CU_SUCCESS)
        return RIG_OK;
    const char *text = NULL;
    api.GetErrorString(result, &text);
    snprintf(why->text, sizeof why->text, "%s failed: %s (CUDA error %u)", call,
             text ? text : "unknown error", result);
    return result == RIG_CU_OUT_OF_MEMORY ? RIG_OUT_OF_MEMORY : RIG_UNAVAILABLE;
}

static void *find(void *library, const char *symbol) {
    void *function = dlsym(library, symbol);
    if (!function)
        snprintf(load_failure.text, sizeof load_failure.text,
                 "the NVIDIA driver lacks %s: it must support CUDA 11.3 or later", symbol);
    return function;
}

static void load(void) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        snprintf(load_failure.text, sizeof load_failure.text, "no NVIDIA driver was found (%s)",
                 dlerror());
        return;
    }
#define FIND(name, suffix, ...) api.name = find(library, "cu" #name #suffix);
    RIG_CUDA_FUNCTIONS(FIND)
    rig_message why;
    if (!load_failure.text[0] && RIG_CUDA(&api, &why, Init, 0) != RIG_OK)
        snprintf(load_failure.text, sizeof load_failure.text, "no GPU can be used: %.200s",
                 why.text);
}

const rig_cuda_api *rig_cuda_load(rig_message *why) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    *why = load_failure;
    return load_failure.text[0] ? NULL : &api;
}

bool rig_cuda_started(void) {
    return api.Init && !load_failure.text[0];
}
