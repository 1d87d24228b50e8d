#include "replay/shim.h"

#include "base/install.h"
#include "replay/shim_library.h"
#include "shims/options.h"

/* What a configured spec's `python` option leads to. The option's `choice` is its index. */
typedef struct {
    rig_shim_library library;
    const char *version;
    bool simulated;
} built_shim;

static GArray *built;

#define PYTHON_OPTION                                                                              \
    [RIG_SHIM_PYTHON] = {"python", RIG_OPTION_TEXT, "python3", "the Python that has the package"}

static const rig_option pytorch_options[] = {
    PYTHON_OPTION,
    [RIG_TORCH_CONF] = {"KEY", RIG_OPTION_TEXT, NULL,
                        "any setting of PYTORCH_CUDA_ALLOC_CONF goes to PyTorch as it is typed"},
    {0},
};

static const char *const resources[] = {
    [RIG_RMM_POOL] = "pool", [RIG_RMM_ARENA] = "arena", [RIG_RMM_BINNING] = "binning", NULL};

static const rig_option rmm_options[] = {
    PYTHON_OPTION,
    [RIG_RMM_RESOURCE] = {"resource", RIG_OPTION_TEXT, "pool", "which of RMM's resources",
                          .choices = resources},
    [RIG_RMM_INITIAL] = {"initial", RIG_OPTION_BYTES, "0", "as in rmm-pool"},
    [RIG_RMM_MAXIMUM] = {"maximum", RIG_OPTION_BYTES, NULL, "as in rmm-pool"},
    [RIG_RMM_SIZE] = {"size", RIG_OPTION_BYTES, NULL, "as in rmm-arena", (double)RIG_MIB,
                      (double)RIG_MAX_BYTES},
    [RIG_RMM_SMALLEST_BIN] = {"smallest_bin", RIG_OPTION_BYTES, "256KiB", "as in rmm-binning", 256,
                              (double)RIG_GIB},
    [RIG_RMM_LARGEST_BIN] = {"largest_bin", RIG_OPTION_BYTES, "4MiB", "as in rmm-binning", 256,
                             (double)RIG_GIB},
    {0},
};

static const built_shim *built_for(const rig_value *values) {
    return &g_array_index(built, built_shim, values[RIG_SHIM_PYTHON].choice);
}

static rig_status check(const rig_value *values, rig_message *why) {
    const built_shim *shim = built_for(values);
    return rig_shim_library_check(&shim->library, shim->simulated, values, why);
}

static rig_status create(const rig_allocator_setup *setup, rig_allocator **allocator,
                         rig_message *why) {
    return rig_shim_library_create(&built_for(setup->values)->library, setup, allocator, why);
}

#define SHARED_ENTRIES                                                                             \
    RIG_ALLOCATOR_HEADER, .kind = RIG_KIND_NATIVE, .create = create, .destroy = rig_shim_destroy,  \
                          .allocate = rig_shim_allocate, .free = rig_shim_free, .check = check,    \
                          .explain = rig_shim_explain

const rig_allocator_table rig_shims[] = {
    {
        SHARED_ENTRIES,
        .name = "torch-native",
        .summary = "PyTorch's own CUDA caching allocator, from any Python's torch",
        .flags = RIG_APPLIES_LIMIT,
        .alignment_bytes = 512,
        .options = pytorch_options,
        .use_on_stream = rig_shim_use_on_stream,
        .flush = rig_shim_flush,
        .retire_pool = rig_shim_retire_pool,
        .measure = rig_shim_measure,
        .walk = rig_shim_walk,
        .reserved_bytes = rig_shim_reserved_bytes,
    },
    {
        SHARED_ENTRIES,
        .name = "rmm-native",
        .summary = "RMM's own pool, arena or binning resource, from any Python's librmm",
        .flags = RIG_KEEPS_SPLITS,
        .alignment_bytes = 256,
        .options = rmm_options,
    },
    {0},
};

const rig_allocator_table *rig_shim_find(const char *name) {
    const rig_allocator_table *table = rig_shims;
    while (table->name && g_ascii_strcasecmp(table->name, name) != 0)
        table++;
    return table->name ? table : NULL;
}

bool rig_is_shim(const rig_allocator_table *table) {
    return table->options == pytorch_options || table->options == rmm_options;
}

/* Returns the lines that build.py prints. */
static GStrv run_builder(const char *action, const rig_allocator_table *shim,
                         const rig_value *python, GError **error) {
    g_autofree char *script = rig_data_path("shims/build.py");
    static const char configured_torch[] = ALLOCRIG_TORCH_DIR;
    const char *package =
        shim->options == pytorch_options && !python->given ? configured_torch : NULL;
    const char *command[] = {python->text, script, action, shim->name, package, NULL};
    g_autofree char *output = NULL;
    g_autofree char *complaint = NULL;
    g_autoptr(GError) cause = NULL;
    int status = 0;
    if (g_spawn_sync(NULL, (char **)command, NULL, G_SPAWN_SEARCH_PATH, NULL, NULL, &output,
                     &complaint, &status, &cause) &&
        g_spawn_check_wait_status(status, &cause)) {
        g_auto(GStrv) lines = g_strsplit(output, "\n", 0);
        unsigned count = g_strv_length(lines);
        unsigned wanted = g_str_equal(action, "build") ? 3 : 2;
        /* A Python's own start-up may print first. */
        if (count >= wanted)
            return g_strdupv(lines + count - wanted);
    }
    const char *reason = cause ? cause->message : "it does not run as a Python";
    (void)rig_bad_environment(error, "allocator %s: %s", shim->name,
                              complaint && *complaint ? g_strchomp(complaint) : reason);
    return NULL;
}

bool rig_shim_check(const rig_allocator_table *shim, GError **error) {
    const rig_value python = {.text = shim->options[RIG_SHIM_PYTHON].fallback};
    g_auto(GStrv) lines = run_builder("find", shim, &python, error);
    return lines != NULL;
}

/* PyTorch judges its own settings, so that those of a release newer than this program work. */
static const char *settings_for_pytorch(const char *text) {
    g_autoptr(GString) conf = g_string_new(NULL);
    for (size_t length; *(text += strspn(text, ", ")); text += length) {
        length = rig_setting_length(text);
        g_autofree char *key = g_strstrip(g_strndup(text, strcspn(text, ":=,")));
        if (g_ascii_strcasecmp(key, "python") != 0)
            g_string_append_printf(conf, "%s%.*s", conf->len ? "," : "", (int)length, text);
    }
    return g_intern_string(conf->str);
}

static void *do_nothing(void *unused) {
    return unused;
}

/* glibc leaves out the atomic instructions of locks until a process has had a second thread, but
 * never in a shim's namespace. This makes the allocators that are timed beside one pay them too. */
static void make_locks_real(void) {
    g_thread_join(g_thread_new("allocrig", do_nothing, NULL));
}

bool rig_shim_configure(rig_allocator_spec *spec, const char *settings,
                        const rig_target_spec *target, GError **error) {
    bool is_torch = spec->table.options == pytorch_options;
    if (!rig_settings_parse(&spec->settings, spec->table.options, settings, is_torch, error))
        return rig_failed_at(error, "allocator %s: ", spec->table.name);
    rig_value *values = spec->settings.values;
    if (is_torch)
        values[RIG_TORCH_CONF].text = settings_for_pytorch(settings);
    g_auto(GStrv) lines = run_builder("build", &spec->table, &values[RIG_SHIM_PYTHON], error);
    if (!lines)
        return false;

    built_shim shim = {{g_intern_string(lines[1]), is_torch ? values[RIG_TORCH_CONF].text : NULL},
                       g_intern_string(lines[0]),
                       !target || target->driver->simulated};
    if (!built) {
        built = g_array_new(false, false, sizeof shim);
        make_locks_real();
    }
    values[RIG_SHIM_PYTHON].choice = built->len;
    g_array_append_val(built, shim);
    /* No kernel runs in a replay, so on a real GPU the events of a late free would pass at once.
     * Without the hook, the harness holds the free back until its recorded completion. */
    if (!shim.simulated)
        spec->table.use_on_stream = NULL;
    return true;
}

const char *rig_shim_torch_version(const rig_allocator_spec *spec) {
    return spec->table.options == pytorch_options ? built_for(spec->settings.values)->version
                                                  : NULL;
}
