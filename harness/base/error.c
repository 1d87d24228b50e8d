#include "base/error.h"

GQuark rig_error_quark(void) {
    return g_quark_from_static_string("allocrig");
}

bool rig_check_status(rig_status status, const char *subject, const rig_message *why,
                      GError **error) {
    if (status == RIG_OK)
        return true;
    if (status == RIG_NO_HOST_MEMORY)
        return rig_no_memory(error);
    const char *reason = status == RIG_OUT_OF_MEMORY ? "the device has too little memory"
                                                     : "it failed without saying why";
    if (why && why->text[0])
        reason = why->text;
    if (status == RIG_UNAVAILABLE)
        return rig_bad_environment(error, "%s: %s", subject, reason);
    return rig_bad_input(error, "%s: %s", subject, reason);
}
