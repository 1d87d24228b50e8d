#include "support/virtual_gpu.h"

#include "vgpu/settings.h"

#include <dlfcn.h>
#include <glib.h>

void load_virtual_gpu(void) {
    g_setenv(RIG_VGPU_PEDANTIC, "1", TRUE);
    g_assert_nonnull(dlopen(BINARY_DIR "/lib/allocrig/vgpu/libcuda.so.1", RTLD_NOW));
}
