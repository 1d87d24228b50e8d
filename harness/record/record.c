#include "record/record.h"

#include "base/install.h"
#include "record/launch.h"
#include "record/preload/log.h"

#include <errno.h>
#include <unistd.h>

#define LIBRARY_NAME "liballocrig_record.so"
/* These separate the paths in LD_PRELOAD, and cannot be quoted. */
#define PRELOAD_SEPARATORS " :"

void rig_recorded_command_clear(rig_recorded_command *recorded) {
    for (size_t i = 0; i < recorded->processes.count; i++)
        rig_trace_free(recorded->processes.items[i].trace);
    rig_array_clear(&recorded->processes);
}

/* Returns the library's path, or that of a link to it in `folder` if LD_PRELOAD cannot hold it. */
static char *preloadable_path(const char *folder, GError **error) {
    g_autofree char *library = rig_library_path(LIBRARY_NAME);
    if (access(library, R_OK) != 0) {
        rig_bad_environment(error, "%s: %s", library, g_strerror(errno));
        return NULL;
    }
    if (!strpbrk(library, PRELOAD_SEPARATORS))
        return g_steal_pointer(&library);
    g_autofree char *link = g_build_filename(folder, LIBRARY_NAME, NULL);
    if (!strpbrk(link, PRELOAD_SEPARATORS) && symlink(library, link) == 0)
        return g_steal_pointer(&link);
    rig_bad_environment(error, "%s: a path with a space or a colon cannot be preloaded", library);
    return NULL;
}

static bool run_preloaded(const char *const *command, const char *folder, int *status,
                          GError **error) {
    g_autofree char *library = preloadable_path(folder, error);
    if (!library)
        return false;
    /* Ours comes first, and passes the calls on to an allocator that the user preloads. */
    g_autofree char *preload = g_strjoin(":", library, g_getenv("LD_PRELOAD"), NULL);
    g_auto(GStrv) environment = g_environ_setenv(g_get_environ(), "LD_PRELOAD", preload, true);
    environment = g_environ_setenv(environment, RIG_LOG_FOLDER_VARIABLE, folder, true);
    return rig_launch(command, environment, status, error);
}

static bool take_logs(const char *folder, rig_recorded_command *recorded, GError **error) {
    g_autoptr(GDir) listing = g_dir_open(folder, 0, NULL);
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        if (strcmp(name, LIBRARY_NAME) == 0)
            continue;
        g_autofree char *path = g_build_filename(folder, name, NULL);
        if (!rig_array_reserve(&recorded->processes, 1))
            return rig_no_memory(error);
        if (!rig_process_take_log(path, &recorded->processes.items[recorded->processes.count],
                                  error))
            return false;
        recorded->processes.count++;
    }
    return true;
}

static void remove_folder(const char *folder) {
    g_autoptr(GDir) listing = g_dir_open(folder, 0, NULL);
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        g_autofree char *path = g_build_filename(folder, name, NULL);
        unlink(path);
    }
    rmdir(folder);
}

static int busiest_first(const void *a, const void *b) {
    const rig_process *x = a;
    const rig_process *y = b;
    int order = rig_compare(y->trace->summary.allocations, x->trace->summary.allocations);
    if (!order)
        order = rig_compare(y->trace->events.count, x->trace->events.count);
    if (!order)
        order = rig_compare(y->stopped_by, x->stopped_by);
    return order ? order : rig_compare(x->id, y->id);
}

static void arrange(rig_recorded_command *recorded) {
    rig_array_sort(&recorded->processes, busiest_first);
    rig_process *processes = recorded->processes.items;
    size_t *count = &recorded->processes.count;
    while (*count > 1 && processes[*count - 1].trace->events.count == 0 &&
           !processes[*count - 1].stopped_by)
        rig_trace_free(processes[--*count].trace);
    for (size_t i = 0; i < *count; i++)
        processes[i].trace->device = (int)i;
}

bool rig_record(const char *const *command, rig_recorded_command *recorded, GError **error) {
    g_autofree char *parent = g_canonicalize_filename(g_get_tmp_dir(), NULL);
    g_autofree char *folder = g_build_filename(parent, "allocrig-XXXXXX", NULL);
    if (!g_mkdtemp(folder))
        return rig_bad_environment(error, "%s: cannot keep logs there: %s; set TMPDIR", parent,
                                   g_strerror(errno));
    bool done = run_preloaded(command, folder, &recorded->status, error) &&
                take_logs(folder, recorded, error);
    remove_folder(folder);
    if (!done)
        return false;
    if (recorded->processes.count == 0)
        return rig_bad_input(error,
                             "%s: it ended with status %d and never loaded the recorder: a static, "
                             "set-user-ID or 32-bit program cannot be recorded",
                             command[0], recorded->status);
    arrange(recorded);
    if (recorded->processes.items[0].id == 0)
        return rig_bad_environment(error,
                                   "%s: the recorder could not write its log there; set "
                                   "TMPDIR to a folder with free space",
                                   parent);
    return true;
}
