/* PyTorch's allocator is one for its whole library, which cannot be unloaded. So on a simulated
 * target each copy has a namespace of its own, with the virtual GPU first in it, and an idle copy
 * is used again. glibc has room for about ten. */
#include "replay/shim_library.h"

#include "base/install.h"
#include "target/device.h"

#include <dlfcn.h>

/* How many idle copies may differ in nothing but the device's size. After that a larger device
 * stands in for a smaller, which only moves the addresses of ranges. */
enum { MOST_SIZES = 2 };

/* A copy of a shim. It serves one replay at a time. */
struct rig_allocator {
    rig_allocator *inner;
    rig_allocator_table table;
    void (*attach)(rig_target *target); /* NULL on a real GPU. */
    void (*reset)(void);                /* May be NULL. */
    char *key;
    uint64_t device_bytes;
    bool busy;
    rig_allocator *older;
};

static rig_allocator *newest;
static GMutex lock;

static void *open_stand_in(Lmid_t space, const char *name) {
    g_autofree char *relative = g_build_filename("on_target", name, NULL);
    g_autofree char *path = rig_library_path(relative);
    return dlmopen(space, path, RTLD_NOW);
}

/* PyTorch reads these as it loads. On sim, a row's name must say all that shaped its figures. */
static void forget_shell_settings(void) {
    g_unsetenv("PYTORCH_CUDA_ALLOC_CONF");
    g_unsetenv("PYTORCH_HIP_ALLOC_CONF");
    g_unsetenv("PYTORCH_ALLOC_CONF");
    g_unsetenv("PYTORCH_NO_CUDA_MEMORY_CACHING");
}

static bool load(const char *path, bool simulated, rig_allocator *copy, rig_message *why) {
    if (simulated)
        forget_shell_settings();
    Lmid_t space = LM_ID_BASE;
    void *cuda = simulated ? open_stand_in(LM_ID_NEWLM, "libcuda.so.1") : NULL;
    bool ready = !simulated || (cuda && dlinfo(cuda, RTLD_DI_LMID, &space) == 0 &&
                                open_stand_in(space, "libnvidia-ml.so.1"));
    void *library = ready ? dlmopen(space, path, RTLD_LAZY) : NULL;
    const rig_allocator_table *(*entry)(void) =
        library ? dlsym(library, "rig_plugin_allocator") : NULL;
    if (!entry) {
        g_snprintf(why->text, sizeof why->text, "it does not load: %s", dlerror());
        return false;
    }
    copy->table = *entry();
    copy->attach = cuda ? dlsym(cuda, "allocrig_vgpu_attach") : NULL;
    copy->reset = dlsym(library, "rig_shim_reset");
    return true;
}

rig_status rig_shim_library_check(const rig_shim_library *library, bool simulated,
                                  const rig_value *values, rig_message *why) {
    rig_allocator copy = {0};
    return load(library->path, simulated, &copy, why) ? copy.table.check(values, why)
                                                      : RIG_UNAVAILABLE;
}

static rig_allocator *find_idle(const char *key, uint64_t device_bytes) {
    rig_allocator *larger = NULL;
    unsigned sizes = 0;
    for (rig_allocator *copy = newest; copy; copy = copy->older) {
        if (copy->busy || strcmp(copy->key, key) != 0)
            continue;
        if (copy->device_bytes == device_bytes)
            return copy;
        larger = copy->device_bytes > device_bytes ? copy : larger;
        sizes++;
    }
    return sizes >= MOST_SIZES ? larger : NULL;
}

static rig_allocator *claim(const rig_shim_library *library, const rig_allocator_setup *setup,
                            rig_message *why) {
    const char *lasting = library->lasting_settings;
    bool simulated = !rig_device_has_bytes(rig_device_of(setup->target));
    uint64_t device_bytes = lasting ? setup->target->device_bytes : 0;
    g_autofree char *key =
        g_strdup_printf("%s,%s,%d,%d", library->path, lasting ? lasting : "", simulated,
                        lasting && setup->limit_bytes != RIG_UNLIMITED);
    g_mutex_lock(&lock);
    rig_allocator *copy = find_idle(key, device_bytes);
    rig_allocator fresh = {.device_bytes = device_bytes, .older = newest};
    if (!copy && load(library->path, simulated, &fresh, why)) {
        fresh.key = g_steal_pointer(&key);
        copy = newest = g_memdup2(&fresh, sizeof fresh);
    }
    if (copy)
        copy->busy = true;
    g_mutex_unlock(&lock);
    return copy;
}

static void reset_on_scratch_device(const rig_allocator *copy) {
    const rig_target_spec sim = {.driver = &rig_sim_driver};
    rig_device_setup setup = {&sim, .capacity_bytes = RIG_UNLIMITED, .limit_bytes = RIG_UNLIMITED};
    g_autoptr(rig_device) scratch = rig_device_open(&setup, NULL);
    if (!scratch)
        return;
    copy->attach(rig_device_target(scratch));
    copy->reset();
    copy->attach(NULL);
}

static void let_go(rig_allocator *copy) {
    if (copy->attach && copy->reset)
        reset_on_scratch_device(copy);
    if (copy->attach)
        copy->attach(NULL);
    g_mutex_lock(&lock);
    copy->busy = false;
    g_mutex_unlock(&lock);
}

rig_status rig_shim_library_create(const rig_shim_library *library,
                                   const rig_allocator_setup *setup, rig_allocator **allocator,
                                   rig_message *why) {
    rig_allocator *copy = *allocator = claim(library, setup, why);
    if (!copy)
        return RIG_UNAVAILABLE;
    if (copy->attach)
        copy->attach(setup->target);
    rig_status status = copy->table.create(setup, &copy->inner, why);
    if (status != RIG_OK)
        let_go(copy);
    return status;
}

void rig_shim_destroy(rig_allocator *shim) {
    shim->table.destroy(shim->inner);
    let_go(shim);
}

rig_status rig_shim_allocate(rig_allocator *shim, uint64_t bytes, const rig_origin *origin,
                             rig_block *block) {
    return shim->table.allocate(shim->inner, bytes, origin, block);
}

void rig_shim_free(rig_allocator *shim, const rig_block *block, const rig_origin *origin) {
    shim->table.free(shim->inner, block, origin);
}

rig_status rig_shim_use_on_stream(rig_allocator *shim, const rig_block *block, rig_stream stream) {
    return shim->table.use_on_stream(shim->inner, block, stream);
}

void rig_shim_flush(rig_allocator *shim) {
    shim->table.flush(shim->inner);
}

void rig_shim_retire_pool(rig_allocator *shim, uint32_t pool) {
    shim->table.retire_pool(shim->inner, pool);
}

void rig_shim_measure(rig_allocator *shim, rig_allocator_figures *figures) {
    shim->table.measure(shim->inner, figures);
}

void rig_shim_walk(rig_allocator *shim, rig_span_visitor *visit, void *context) {
    shim->table.walk(shim->inner, visit, context);
}

uint64_t rig_shim_reserved_bytes(rig_allocator *shim) {
    return shim->table.reserved_bytes(shim->inner);
}

void rig_shim_explain(rig_allocator *shim, rig_message *why) {
    shim->table.explain(shim->inner, why);
}
