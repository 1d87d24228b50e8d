/* The one error domain. Its codes say whose fault it is, which decides the exit status. */
#ifndef ALLOCRIG_BASE_ERROR_H
#define ALLOCRIG_BASE_ERROR_H

#include <allocrig/status.h>
#include <glib.h>
#include <stdbool.h>

#define RIG_ERROR (rig_error_quark())
GQuark rig_error_quark(void);

typedef enum {
    RIG_ERROR_INPUT,       /* Bad usage, or a bad file. */
    RIG_ERROR_ENVIRONMENT, /* No GPU, no memory, a full disk. */
} rig_error_code;

/* These set `error` and are false, so that a caller can return them. They are macros so that the
 * compiler and the analyser can see that. */
#define rig_bad_input(error, ...)                                                                  \
    (g_set_error(error, RIG_ERROR, RIG_ERROR_INPUT, __VA_ARGS__), rig_failed())
#define rig_bad_environment(error, ...)                                                            \
    (g_set_error(error, RIG_ERROR, RIG_ERROR_ENVIRONMENT, __VA_ARGS__), rig_failed())
#define rig_no_memory(error) rig_bad_environment(error, "this machine has run out of memory")
/* Puts a place, such as "FILE: line 3: ", before an error that is already set. */
#define rig_failed_at(error, ...) (g_prefix_error(error, __VA_ARGS__), rig_failed())

static inline bool rig_failed(void) {
    return false;
}

/* Returns whether `status` is RIG_OK, and otherwise sets an error about `subject`. */
bool rig_check_status(rig_status status, const char *subject, const rig_message *why,
                      GError **error);

#endif
