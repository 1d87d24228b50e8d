#include "catalogue/resolve.h"

#include "base/install.h"
#include "trace/format.h"

GPtrArray *rig_resolve_traces(const char *argument, GError **error) {
    if (!strchr(argument, '/') && !g_file_test(argument, G_FILE_TEST_EXISTS)) {
        g_autofree char *label = rig_label_of_path(argument);
        g_autofree char *name =
            g_strconcat("workloads/recordings/snapshots/", label, ".pickle.gz", NULL);
        g_autofree char *bundled = rig_data_path(name);
        if (g_file_test(bundled, G_FILE_TEST_EXISTS))
            return rig_read_file(bundled, error);
    }
    return rig_read_file(argument, error);
}
