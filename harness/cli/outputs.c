#include "cli/outputs.h"

#include "base/output.h"

static bool same_path(const char *a, const char *b) {
    g_autofree char *whole_a = g_canonicalize_filename(a, NULL);
    g_autofree char *whole_b = g_canonicalize_filename(b, NULL);
    return strcmp(whole_a, whole_b) == 0;
}

bool rig_check_outputs(const char *const *paths, size_t count, const char *const *inputs,
                       bool *quiet, GError **error) {
    *quiet = false;
    for (size_t i = 0; i < count; i++) {
        if (!paths[i])
            continue;
        *quiet |= strcmp(paths[i], "-") == 0;
        for (size_t earlier = 0; earlier < i; earlier++) {
            if (paths[earlier] && same_path(paths[earlier], paths[i]))
                return rig_bad_input(error, "%s: two outputs cannot both go there", paths[i]);
        }
        if (!rig_output_check(paths[i], inputs, error))
            return false;
    }
    return true;
}
