#include "cli/outputs.h"

#include "base/output.h"
#include "cli/shared.h"

#include <sys/stat.h>

static bool same_path(const char *a, const char *b) {
    g_autofree char *whole_a = g_canonicalize_filename(a, NULL);
    g_autofree char *whole_b = g_canonicalize_filename(b, NULL);
    return strcmp(whole_a, whole_b) == 0;
}

static bool check_replaceable(const rig_destination *output, GError **error) {
    struct stat status;
    if (rig_arguments.force || rig_output_is_standard(output->path) ||
        stat(output->path, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0)
        return true;
    g_autofree char *description = NULL;
    rig_output_kind found = rig_identify_file(output->path, &description);
    return found == output->kind ||
           (found == RIG_OUTPUT_COMPARISON && output->kind == RIG_OUTPUT_RESULTS) ||
           rig_bad_input(error,
                         "%s: it is %s, so this output will not replace it.\n"
                         "Name another file, or add --force.",
                         output->path, description);
}

static bool check_one(const rig_destination *output, const char *const *inputs, GError **error) {
    return !output->path ||
           (rig_output_check(output->path, inputs, error) && check_replaceable(output, error));
}

static bool check_apart(const char *a, const char *b, GError **error) {
    return !a || !b || !same_path(a, b) ||
           rig_bad_input(error, "%s: two outputs cannot both go there", a);
}

bool rig_check_destinations(const rig_destination *others, size_t count, const char *const *inputs,
                            GError **error) {
    rig_destination json = {rig_arguments.json, RIG_OUTPUT_RESULTS};
    for (size_t i = 0; i < count; i++) {
        json.path = others[i].path == json.path ? NULL : json.path;
        for (size_t earlier = 0; earlier < i; earlier++) {
            if (!check_apart(others[i].path, others[earlier].path, error))
                return false;
        }
        if (!check_one(&others[i], inputs, error))
            return false;
    }
    for (size_t i = 0; i < count; i++) {
        if (!check_apart(others[i].path, json.path, error))
            return false;
    }
    return check_one(&json, inputs, error);
}

bool rig_check_json_argument(const char *const *inputs, GError **error) {
    return rig_check_destinations(NULL, 0, inputs, error);
}

bool rig_check_trace_destination(const char *path, const rig_format *format,
                                 const char *const *inputs, GError **error) {
    if (!path)
        return rig_check_json_argument(inputs, error);
    format = format ? format : rig_output_format(NULL, path, error);
    return format &&
           rig_check_destinations(&(rig_destination){path, rig_output_kind_of_format(format)}, 1,
                                  inputs, error);
}

bool rig_takes_standard_output(const rig_destination *others, size_t count) {
    bool taken = !rig_shows_text();
    for (size_t i = 0; i < count; i++)
        taken |= g_strcmp0(others[i].path, "-") == 0;
    return taken;
}
