#include "dry_run/environment.h"

#include "base/install.h"
#include "dry_run/sandbox.h"
#include "vgpu/settings.h"

#include <errno.h>
#include <unistd.h>

/* The names under which programs open the driver and NVML, and link to them. */
static const char *const library_names[] = {"libcuda.so.1", "libcuda.so", "libnvidia-ml.so.1",
                                            "libnvidia-ml.so"};

static bool link_in(const char *folder, const char *name, const char *target, GError **error) {
    g_autofree char *link = g_build_filename(folder, name, NULL);
    if (access(target, R_OK) != 0)
        return rig_bad_environment(error, "%s: %s", target, g_strerror(errno));
    return symlink(target, link) == 0 ||
           rig_bad_environment(error, "%s: %s", link, g_strerror(errno));
}

/* Links also spare the lists of paths below an installation whose own path they could not hold. */
static bool make_links(const char *folder, GError **error) {
    if (strpbrk(folder, " :;"))
        return rig_bad_environment(
            error, "%s: a path with a space or a colon cannot be preloaded; set TMPDIR", folder);
    g_autofree char *library = rig_library_path("vgpu/libcuda.so.1");
    g_autofree char *hook = rig_data_path("dry_run");
    for (size_t i = 0; i < G_N_ELEMENTS(library_names); i++) {
        if (!link_in(folder, library_names[i], library, error))
            return false;
    }
    return link_in(folder, "python", hook, error);
}

static void set(char ***environment, const char *name, const char *value) {
    *environment = g_environ_setenv(*environment, name, value, true);
}

static void set_number(char ***environment, const char *name, uint64_t number) {
    g_autofree char *text = g_strdup_printf("%" G_GUINT64_FORMAT, number);
    set(environment, name, text);
}

static void prepend(char ***environment, const char *name, const char *folder, const char *rest) {
    const char *old = g_environ_getenv(*environment, name);
    g_autofree char *list = g_strconcat(folder, rest, old && *old ? ":" : NULL, old, NULL);
    set(environment, name, list);
}

/* As torchrun would set them for rank 0. No connection is made. */
static void set_rank(char ***environment, const rig_dry_run_setup *setup) {
    static const char *const first[] = {"RANK", "LOCAL_RANK", "GROUP_RANK", "NODE_RANK"};
    for (size_t i = 0; i < G_N_ELEMENTS(first); i++)
        set(environment, first[i], "0");
    set_number(environment, "WORLD_SIZE", setup->world_size);
    set_number(environment, "LOCAL_WORLD_SIZE", MIN(setup->gpus, setup->world_size));
    set(environment, "MASTER_ADDR", "127.0.0.1");
    set(environment, "MASTER_PORT", "29500");
    set(environment, "TORCHELASTIC_RUN_ID", "dry-run");
}

/* What compilers learn from made-up times would slow a real run, so none of it is kept. */
static void disable_compiler_caches(char ***environment, const char *folder) {
    g_autofree char *own = g_build_filename(folder, "compiled", NULL);
    set(environment, "TORCHINDUCTOR_CACHE_DIR", own);
    set(environment, "TRITON_CACHE_DIR", own);
    /* These hold for remote caches too, and where the program names a folder itself. */
    set(environment, "TORCHINDUCTOR_FORCE_DISABLE_CACHES", "1");
    set(environment, "TRITON_CACHE_AUTOTUNING", "0");
}

char **rig_dry_run_environment(const rig_dry_run_setup *setup, const char *folder, GError **error) {
    if (!make_links(folder, error))
        return NULL;
    char **environment = rig_disable_trackers(g_get_environ());
    prepend(&environment, "LD_PRELOAD", folder, "/libcuda.so.1");
    prepend(&environment, "LD_LIBRARY_PATH", folder, "");
    prepend(&environment, "PYTHONPATH", folder, "/python");
    set(&environment, "TRITON_LIBCUDA_PATH", folder);
    disable_compiler_caches(&environment, folder);
    /* It speaks of this machine's GPUs. */
    environment = g_environ_unsetenv(environment, "CUDA_VISIBLE_DEVICES");

    set(&environment, RIG_VGPU_FOLDER, folder);
    set(&environment, RIG_VGPU_CARD, setup->card->name);
    set_number(&environment, RIG_VGPU_GPUS, setup->gpus);
    set_number(&environment, RIG_VGPU_BYTES, setup->total_bytes);
    set_number(&environment, RIG_VGPU_OVERHEAD, setup->overhead_bytes);
    set_number(&environment, RIG_VGPU_PEER_ACCESS, setup->peer_access);
    set_number(&environment, "ALLOCRIG_DRY_RUN_STEPS", setup->steps);
    set_number(&environment, "ALLOCRIG_DRY_RUN_WORLD_SIZE", setup->world_size);
    if (setup->world_size)
        set_rank(&environment, setup);
    return environment;
}
