#include "bench/runner.h"

#include "base/install.h"

#include <dlfcn.h>

enum { DEFAULT_REPETITIONS = 21, MAX_REPETITIONS = 100000, MAX_SECONDS = 3600 };

static const char *const default_flags[] = {
    "--benchmark_min_time=0.005",
    "--benchmark_enable_random_interleaving=true",
};

/* Returns the value if the flag is --benchmark_NAME=VALUE, or else NULL. */
static const char *value_of(const char *flag, const char *name) {
    const char *rest = flag + strlen(RIG_RUNNER_FLAG_PREFIX);
    return g_str_has_prefix(rest, name) && rest[strlen(name)] == '=' ? rest + strlen(name) + 1
                                                                     : NULL;
}

static bool take_format(const char *value, const char **format, GError **error) {
    static const char *const formats[] = {"json", "csv", "console", NULL};
    *format = value;
    return g_strv_contains(formats, value) || rig_bad_input(error, "give json, csv or console");
}

/* Google Benchmark aborts on a value that fails this. */
static bool check_min_time(const char *value, GError **error) {
    char *unit = NULL;
    double amount = g_ascii_strtod(value, &unit);
    bool seconds = amount > 0 && amount <= MAX_SECONDS && (!*unit || strcmp(unit, "s") == 0);
    return seconds || g_regex_match_simple("^[1-9][0-9]{0,8}x$", value, 0, 0) ||
           rig_bad_input(error, "give seconds above 0 and up to %d, as in 0.01s", MAX_SECONDS);
}

/* Keeps the flag, or adds it to those that are `passed` on. */
static bool take_flag(rig_runner *runner, const char *flag, GPtrArray *passed, GError **error) {
    const char *value = NULL;
    if ((value = value_of(flag, "out")))
        return *(runner->out_path = value) || rig_bad_input(error, "give a file");
    if ((value = value_of(flag, "out_format")))
        return take_format(value, &runner->out_format, error);
    if ((value = value_of(flag, "format")))
        return take_format(value, &runner->display_format, error);
    if ((value = value_of(flag, "repetitions")))
        return g_ascii_string_to_unsigned(value, 10, 1, MAX_REPETITIONS, &runner->repetitions,
                                          NULL) ||
               rig_bad_input(error, "give a number from 1 to %d", MAX_REPETITIONS);
    g_ptr_array_add(passed, (char *)flag);
    return !(value = value_of(flag, "min_time")) || check_min_time(value, error);
}

static const rig_gbench *load_module(GError **error) {
    g_autofree char *path = rig_library_path("liballocrig_gbench.so");
    void *module = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    const rig_gbench *gbench = module ? dlsym(module, RIG_GBENCH_SYMBOL) : NULL;
    if (!gbench)
        rig_bad_environment(error, "cannot load Google Benchmark: %s", dlerror());
    return gbench;
}

bool rig_runner_start(rig_runner *runner, const char *const *flags, GError **error) {
    *runner = (rig_runner){.out_format = "json", .repetitions = DEFAULT_REPETITIONS};
    g_autoptr(GPtrArray) passed = g_ptr_array_new();
    for (size_t i = 0; i < G_N_ELEMENTS(default_flags); i++)
        g_ptr_array_add(passed, (char *)default_flags[i]);
    for (; *flags; flags++) {
        if (!take_flag(runner, *flags, passed, error))
            return rig_failed_at(error, "%s: ", *flags);
    }
    g_autofree char *repetitions =
        g_strdup_printf("--benchmark_repetitions=%" G_GUINT64_FORMAT, runner->repetitions);
    g_ptr_array_add(passed, repetitions);
    g_ptr_array_add(passed, NULL);
    rig_message why = {0};
    return (runner->gbench = load_module(error)) &&
           (runner->gbench->start((const char *const *)passed->pdata, &why) ||
            rig_bad_input(error, "Google Benchmark: %s", why.text));
}
