#include "catalogue/catalogue.h"

#include "base/install.h"
#include "catalogue/generate.h"
#include "patterns.h"
#include "trace/format.h"

static const struct {
    const char *name, *summary;
} folders[] = {
    {"snapshots", "PyTorch memory snapshot from a real GPU"},
    {"releases", "Snapshot from a later PyTorch's allocator, on a simulated GPU"},
    {"profiler", "PyTorch profiler trace from a CPU"},
    {"programs", "The malloc calls of a real program"},
    {"bfc", "Requests served by JAX's BFC allocator"},
    {"rmm", "Requests served by RMM's pool"},
};

static void free_entry(void *pointer) {
    rig_catalogue_entry *entry = pointer;
    g_free(entry->name);
    g_free(entry->options);
    g_free(entry->path);
    g_free(entry);
}

static void add_entry(GPtrArray *entries, const rig_catalogue_entry *entry) {
    g_ptr_array_add(entries, g_memdup2(entry, sizeof *entry));
}

static gboolean has_name(const void *entry, const void *name) {
    return g_str_equal(((const rig_catalogue_entry *)entry)->name, name);
}

static int by_text(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static void add_recordings(GPtrArray *entries, const char *folder, const char *summary) {
    g_autofree char *root = rig_data_path("workloads/recordings");
    g_autofree char *path = g_build_filename(root, folder, NULL);
    g_autoptr(GDir) directory = g_dir_open(path, 0, NULL);
    g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func(g_free);
    for (const char *file; directory && (file = g_dir_read_name(directory));) {
        if (g_str_has_suffix(file, ".gz") || g_str_has_suffix(file, ".rig"))
            g_ptr_array_add(files, g_strdup(file));
    }
    g_ptr_array_sort(files, by_text);
    for (unsigned i = 0; i < files->len; i++) {
        g_autofree char *label = rig_label_of_path(files->pdata[i]);
        bool taken = g_ptr_array_find_with_equal_func(entries, label, has_name, NULL);
        char *name = taken ? g_build_filename(folder, label, NULL) : g_strdup(label);
        add_entry(entries,
                  &(rig_catalogue_entry){name, "recording", folder, summary,
                                         .path = g_build_filename(path, files->pdata[i], NULL)});
    }
}

GPtrArray *rig_catalogue_new(void) {
    GPtrArray *entries = g_ptr_array_new_with_free_func(free_entry);
    for (const rig_pattern *const *each = rig_patterns; *each; each++) {
        const rig_pattern *pattern = *each;
        add_entry(entries,
                  &(rig_catalogue_entry){g_strdup(pattern->name), "pattern",
                                         pattern->report ? pattern->verdict : "synthetic",
                                         pattern->summary, pattern, rig_pattern_options(pattern)});
    }
    for (size_t i = 0; i < G_N_ELEMENTS(folders); i++)
        add_recordings(entries, folders[i].name, folders[i].summary);
    return entries;
}
