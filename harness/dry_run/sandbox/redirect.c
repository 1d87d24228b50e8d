#include "dry_run/sandbox/redirect.h"

#include "dry_run/sandbox/calls.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

/* The functions here return 0 to run the call, an errno to fail it, or this. */
enum { PRETEND_SUCCESS = -1 };

static uint64_t argument(const rig_tracee *tracee, int position) {
    return position ? tracee->arguments[position - 1] : 0;
}

static int descriptor(const rig_tracee *tracee, int position) {
    return position ? (int)argument(tracee, position) : AT_FDCWD;
}

static int place_of_descriptor(const rig_tracee *tracee, int number, char place[PATH_MAX]) {
    char link[64];
    if (number == AT_FDCWD)
        snprintf(link, sizeof link, "/proc/%d/cwd", tracee->thread);
    else
        snprintf(link, sizeof link, "/proc/%d/fd/%d", tracee->thread, number);
    return rig_read_link(link, place) ? EBADF : 0;
}

static int read_path(const rig_tracee *tracee, int position, char path[PATH_MAX]) {
    uint64_t address = argument(tracee, position);
    *path = '\0';
    if (address && !rig_tracee_read(tracee, address, path, PATH_MAX, true))
        return EFAULT;
    return strnlen(path, PATH_MAX) < PATH_MAX ? 0 : ENAMETOOLONG;
}

static int find(rig_view *view, const rig_tracee *tracee, const rig_path_argument *given,
                const char *path, rig_entry *entry) {
    bool follows_link =
        given->follows_link || (given->use <= RIG_USE_ATTRIBUTES && g_str_has_suffix(path, "/"));
    if (*path == '/')
        return rig_view_find(view, tracee->thread, path, follows_link, entry);
    if (!*path)
        return ENOENT;
    char folder[PATH_MAX];
    int failure = place_of_descriptor(tracee, descriptor(tracee, given->folder), folder);
    if (failure || *folder != '/')
        return failure ? failure : ENOTDIR;
    g_autofree char *whole = g_strconcat(folder, "/", path, NULL);
    return rig_view_find(view, tracee->thread, whole, follows_link, entry);
}

static int pass_place(rig_tracee *tracee, const rig_path_argument *given, const rig_entry *entry) {
    return !entry->diverges ||
                   rig_tracee_pass(tracee, given->path - 1, entry->place, strlen(entry->place) + 1)
               ? 0
               : EFAULT;
}

/* A real file that is open for reading can still have its mode or times set. */
static int guard_descriptor(const rig_view *view, const rig_tracee *tracee,
                            const rig_path_argument *given) {
    if (given->use != RIG_USE_ATTRIBUTES)
        return 0;
    char place[PATH_MAX];
    int failure = place_of_descriptor(tracee, descriptor(tracee, given->folder), place);
    return failure || *place != '/' || rig_view_is_real(view, place) ? failure : PRETEND_SUCCESS;
}

static int redirect_path(rig_view *view, rig_tracee *tracee, const rig_path_argument *given,
                         bool creates) {
    char path[PATH_MAX];
    int failure = read_path(tracee, given->path, path);
    if (failure || !*path)
        return failure ? failure : guard_descriptor(view, tracee, given);
    /* To mkdir, "file/" is a name that is taken, not a path through a file. */
    for (size_t end = strlen(path) - 1; given->use == RIG_USE_CREATE && end && path[end] == '/';)
        path[end--] = '\0';
    bool climbs = given->use == RIG_USE_READ && strcmp(path, "..") == 0 &&
                  descriptor(tracee, given->folder) != AT_FDCWD;
    rig_entry entry;
    if ((failure = find(view, tracee, given, path, &entry)) ||
        (failure = rig_view_prepare(view, climbs ? RIG_USE_CLIMB : given->use, creates, &entry)))
        return failure;
    return pass_place(tracee, given, &entry);
}

static int redirect_open(rig_view *view, rig_tracee *tracee, const rig_call *call) {
    int flags = call->flags ? (int)argument(tracee, call->flags) : O_CREAT | O_WRONLY | O_TRUNC;
    rig_path_argument given = call->first;
    bool creates = flags & O_CREAT && !(flags & O_PATH);
    if (flags & O_PATH)
        given.use = RIG_USE_LOOK;
    else if ((flags & O_TMPFILE) == O_TMPFILE)
        given.use = RIG_USE_ATTRIBUTES; /* Which is how a folder gets an upper place. */
    else if (creates && flags & O_EXCL)
        given.use = RIG_USE_CREATE;
    else if (flags & O_TRUNC && !(flags & O_DIRECTORY))
        given.use = RIG_USE_OVERWRITE;
    else if ((flags & O_ACCMODE) != O_RDONLY)
        given.use = RIG_USE_WRITE;
    given.follows_link = !(flags & O_NOFOLLOW) && given.use != RIG_USE_CREATE;
    return redirect_path(view, tracee, &given, creates);
}

/* A rename or a hard link. */
static int redirect_pair(rig_view *view, rig_tracee *tracee, const rig_path_argument *old,
                         const rig_path_argument *new) {
    char path[PATH_MAX];
    rig_entry from;
    rig_entry to;
    int failure = 0;
    if ((failure = read_path(tracee, old->path, path)) ||
        (failure = find(view, tracee, old, path, &from)))
        return failure;
    /* A rename looks at both folders first. */
    if (!from.exists && old->use != RIG_USE_MOVE)
        return ENOENT;
    if ((failure = read_path(tracee, new->path, path)) ||
        (failure = find(view, tracee, new, path, &to)))
        return failure;
    /* As between two mounts. A link in /proc is how a file made with O_TMPFILE gets a name. */
    if (from.exists && from.is_real != to.is_real && !rig_is_within(from.name, "/proc"))
        return EXDEV;
    if ((failure = rig_view_prepare(view, old->use, false, &from)) ||
        (failure = rig_view_prepare(view, new->use, true, &to)) ||
        (failure = pass_place(tracee, old, &from)))
        return failure;
    if (old->use == RIG_USE_MOVE && !to.is_real)
        g_hash_table_insert(view->renamed, g_strdup(to.name), g_strdup(from.name));
    return pass_place(tracee, new, &to);
}

static int redirect_socket(rig_view *view, rig_tracee *tracee, const rig_path_argument *given) {
    struct sockaddr_un address = {0};
    size_t bytes = MIN((socklen_t)argument(tracee, given->path + 1), sizeof address);
    if (!rig_tracee_read(tracee, argument(tracee, given->path), &address, bytes, false))
        return EFAULT;
    if (address.sun_family != AF_UNIX || !*address.sun_path)
        return 0;
    g_autofree char *path = g_strndup(address.sun_path, sizeof address.sun_path);
    rig_entry entry;
    int failure = find(view, tracee, given, path, &entry);
    if (!failure)
        failure = rig_view_prepare(view, given->use, given->use == RIG_USE_CREATE, &entry);
    if (failure || !entry.diverges)
        return failure == EEXIST ? EADDRINUSE : failure;
    if (strlen(entry.place) >= sizeof address.sun_path &&
        (failure = rig_view_shorten(view, &entry)))
        return failure;
    if (g_strlcpy(address.sun_path, entry.place, sizeof address.sun_path) >=
        sizeof address.sun_path)
        return ENAMETOOLONG;
    tracee->arguments[given->path] = sizeof address;
    return rig_tracee_pass(tracee, given->path - 1, &address, sizeof address) ? 0 : EFAULT;
}

static int answer_getcwd(const rig_view *view, const rig_tracee *tracee, long *result) {
    char place[PATH_MAX];
    if (place_of_descriptor(tracee, AT_FDCWD, place) || !rig_is_within(place, view->upper) ||
        g_str_has_suffix(place, " (deleted)"))
        return 0;
    const char *name = rig_view_name_of(view, place);
    const char *path = *name ? name : "/";
    size_t bytes = strlen(path) + 1;
    if (bytes > argument(tracee, 2))
        return ERANGE;
    *result = (long)bytes;
    return rig_tracee_write(tracee, argument(tracee, 1), path, bytes) ? PRETEND_SUCCESS : EFAULT;
}

static int redirect_call(rig_view *view, rig_tracee *tracee, const rig_call *call, long *result) {
    switch (call->kind) {
    case RIG_CALL_OPEN:
        return redirect_open(view, tracee, call);
    case RIG_CALL_SOCKET:
        return redirect_socket(view, tracee, &call->first);
    case RIG_CALL_GETCWD:
        return answer_getcwd(view, tracee, result);
    case RIG_CALL_PATHS:
        break;
    }
    rig_path_argument first = call->first;
    if (argument(tracee, call->flags) & (AT_SYMLINK_NOFOLLOW | AT_SYMLINK_FOLLOW))
        first.follows_link = argument(tracee, call->flags) & AT_SYMLINK_FOLLOW;
    return call->second.path ? redirect_pair(view, tracee, &first, &call->second)
                             : redirect_path(view, tracee, &first, first.use == RIG_USE_CREATE);
}

bool rig_redirect(rig_view *view, rig_tracee *tracee, long *result) {
    const rig_call *call = rig_call_find(tracee->number);
    *result = 0;
    int outcome = call ? redirect_call(view, tracee, call, result) : ENOSYS;
    if (outcome > 0)
        *result = -outcome;
    return outcome == 0;
}
