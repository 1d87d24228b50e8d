/* The half of the view that resolves paths, and changes nothing. */
#include "dry_run/sandbox/view.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

enum { MOST_LINKS = 40 }; /* As in the kernel. */

bool rig_is_within(const char *path, const char *folder) {
    size_t length = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
    return strncmp(path, folder, length) == 0 && (path[length] == '/' || !path[length]);
}

int rig_read_link(const char *link, char target[PATH_MAX]) {
    ssize_t length = readlink(link, target, PATH_MAX - 1);
    target[MAX(length, 0)] = '\0';
    return length < 0 ? errno : 0;
}

const char *rig_view_name_of(const rig_view *view, const char *place) {
    return rig_is_within(place, view->upper) ? place + strlen(view->upper) : place;
}

bool rig_view_is_real(const rig_view *view, const char *name) {
    for (const char *const *folder = view->writable; *folder; folder++) {
        if (rig_is_within(name, *folder))
            return true;
    }
    return rig_is_within(name, view->scratch) || rig_is_within(name, "/proc") ||
           rig_is_within(name, "/sys") ||
           (rig_is_within(name, "/dev") && !rig_is_within(name, "/dev/shm"));
}

int rig_view_upper_place(const rig_view *view, const char *name, char place[PATH_MAX]) {
    g_strlcpy(place, view->upper, PATH_MAX);
    return g_strlcat(place, name, PATH_MAX) < PATH_MAX ? 0 : ENAMETOOLONG;
}

static int examine(rig_entry *entry) {
    entry->exists = lstat(entry->place, &entry->status) == 0;
    return entry->exists || errno == ENOENT ? 0 : errno;
}

static int follow_stub(rig_entry *entry) {
    g_autofree char *origin = NULL;
    if (entry->status.st_size > 0 && !g_file_get_contents(entry->place, &origin, NULL, NULL))
        return EIO;
    g_strlcpy(entry->place, origin ? origin : entry->name, PATH_MAX);
    entry->is_stub = true;
    return examine(entry);
}

/* Fills in the entry from its name. */
static int locate(const rig_view *view, bool in_upper_folder, rig_entry *entry) {
    const char *name = entry->name;
    if (g_str_has_prefix(name, "/dev/nvidia"))
        return ENOENT;
    entry->is_real = rig_view_is_real(view, name);
    entry->is_claimed =
        !entry->is_real && (in_upper_folder || g_hash_table_contains(view->claimed, name));
    entry->is_stub = false;
    if (!entry->is_claimed) {
        g_strlcpy(entry->place, *name ? name : "/", PATH_MAX);
        return examine(entry);
    }
    int failure = rig_view_upper_place(view, name, entry->place);
    if (failure || (failure = examine(entry)))
        return failure;
    return entry->exists && entry->status.st_mode == RIG_STUB_MODE ? follow_stub(entry) : 0;
}

/* Whether a link in /proc is to something with no path, or to a file that is already open for
 * writing, as /dev/stdout is. Only the kernel can follow those. */
static bool is_open_file(const rig_entry *link, const char *target) {
    return rig_is_within(link->name, "/proc") &&
           ((link->status.st_mode & (S_IWUSR | S_IWOTH)) == S_IWUSR ||
            (*target != '/' && strchr(target, ':')) || g_str_has_suffix(target, " (deleted)"));
}

static int read_target(pid_t thread, const rig_entry *link, char target[PATH_MAX]) {
    if (strcmp(link->name, "/proc/self") != 0 && strcmp(link->name, "/proc/thread-self") != 0)
        return rig_read_link(link->place, target);
    snprintf(target, PATH_MAX, "/proc/%d", thread);
    return 0;
}

static bool is_known_folder(const rig_view *view, const char *name) {
    return g_hash_table_contains(
        g_hash_table_contains(view->claimed, name) ? view->merged : view->real_folders, name);
}

static void drop_last_part(char *name) {
    char *slash = strrchr(name, '/');
    if (slash)
        *slash = '\0';
}

/* Goes down from the root to the end of the path, or else to a link or a "..". Then it sets `next`
 * to a path that means the same and has one of those less. */
static int descend(rig_view *view, pid_t thread, const char *path, bool follows_link,
                   rig_entry *entry, int *links, char **next) {
    const char *rest = rig_view_name_of(view, path);
    entry->diverges |= rest != path;
    *entry->name = '\0';
    size_t used = 0;
    int failure = 0;
    bool in_upper_folder = false;
    while (!failure && *(rest += strspn(rest, "/"))) {
        const char *part = rest;
        size_t length = strcspn(part, "/");
        rest += length;
        if (length == 1 && *part == '.')
            continue;
        if (length == 2 && memcmp(part, "..", 2) == 0) {
            drop_last_part(entry->name);
            *next = g_strconcat(entry->name, "/.", rest, NULL);
            return 0;
        }
        if (used + 1 + length >= PATH_MAX)
            return ENAMETOOLONG;
        entry->name[used++] = '/';
        memcpy(entry->name + used, part, length);
        entry->name[used += length] = '\0';
        bool is_last = !rest[strspn(rest, "/")];
        /* If a name follows, nothing more need be known of this folder. */
        if (!in_upper_folder && !is_last && !strchr("./", rest[1]) &&
            is_known_folder(view, entry->name))
            continue;
        if ((failure = locate(view, in_upper_folder, entry)))
            return failure;
        if (!is_last && !entry->is_claimed && !entry->is_real && entry->exists &&
            S_ISDIR(entry->status.st_mode))
            g_hash_table_add(view->real_folders, g_strdup(entry->name));
        in_upper_folder = entry->is_claimed && !g_hash_table_contains(view->merged, entry->name);
        entry->diverges |= in_upper_folder;

        if (entry->exists && S_ISLNK(entry->status.st_mode) && (follows_link || !is_last)) {
            char target[PATH_MAX];
            if ((failure = read_target(thread, entry, target)))
                return failure;
            if (is_open_file(entry, target))
                return *rest ? ENOTDIR : 0;
            drop_last_part(entry->name);
            *next = *target == '/' ? g_strconcat(target, rest, NULL)
                                   : g_strconcat(entry->name, "/", target, rest, NULL);
            return ++*links > MOST_LINKS ? ELOOP : 0;
        }
        if (entry->exists && *rest && !S_ISDIR(entry->status.st_mode))
            failure = ENOTDIR;
        else if (!entry->exists && !is_last)
            failure = ENOENT;
    }
    return used == 0 ? locate(view, false, entry) : failure;
}

int rig_view_find(rig_view *view, pid_t thread, const char *path, bool follows_link,
                  rig_entry *entry) {
    entry->diverges = false;
    g_autofree char *current = NULL;
    int links = 0;
    int failure = 0;
    do {
        char *next = NULL;
        failure = descend(view, thread, path, follows_link, entry, &links, &next);
        g_free(current);
        path = current = next;
    } while (path && !failure);
    entry->diverges |= !failure && entry->is_claimed;
    return failure;
}
