#include "base/install.h"

#include <glib.h>

/* An installed program is in PREFIX/bin. A build folder is its own prefix. */
static char *path_under_prefix(const char *folder, const char *name) {
    g_autofree char *program = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *home = g_path_get_dirname(program ? program : ".");
    g_autofree char *prefix =
        g_str_has_suffix(home, "/bin") ? g_path_get_dirname(home) : g_strdup(home);
    return g_build_filename(prefix, folder, "allocrig", name, NULL);
}

char *rig_data_path(const char *name) {
    return path_under_prefix("share", name);
}

char *rig_library_path(const char *name) {
    return path_under_prefix("lib", name);
}
