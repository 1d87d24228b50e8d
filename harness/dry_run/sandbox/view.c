/* The half of the view that builds the upper tree. It only reads outside the scratch folder. */
#include "dry_run/sandbox/view.h"

#include "dry_run/sandbox/scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

static int errno_of(int result) {
    return result < 0 ? errno : 0;
}

static const char *real_place(const char *name) {
    return *name ? name : "/";
}

static char *parent_of(const char *name) {
    const char *slash = strrchr(name, '/');
    return g_strndup(name, slash ? (size_t)(slash - name) : 0);
}

static void copy_times(const char *place, const struct stat *original) {
    utimensat(AT_FDCWD, place, (struct timespec[]){original->st_atim, original->st_mtim},
              AT_SYMLINK_NOFOLLOW);
}

static int merge_folder(rig_view *view, const char *name, const char *place, mode_t mode) {
    if (mkdir(place, S_IRWXU) != 0)
        return errno;
    chmod(place, (mode & ALLPERMS) | S_IRWXU);
    g_hash_table_add(view->merged, g_strdup(name));
    int refusal = errno_of(eaccess(real_place(name), W_OK));
    if (refusal)
        g_hash_table_insert(view->unwritable, g_strdup(name), GINT_TO_POINTER(refusal));
    return 0;
}

static int copy_link(const char *name, const char *place) {
    char target[PATH_MAX];
    int failure = rig_read_link(name, target);
    return failure ? failure : errno_of(symlink(target, place));
}

static int claim_parent(rig_view *view, const char *name);

/* Gives something real a counterpart in the upper tree, which changes nothing in the view. */
static int claim(rig_view *view, const char *name) {
    if (g_hash_table_contains(view->claimed, name))
        return 0;
    struct stat real;
    char place[PATH_MAX];
    int failure = 0;
    if ((failure = errno_of(lstat(real_place(name), &real))) ||
        (failure = rig_view_upper_place(view, name, place)) || (failure = claim_parent(view, name)))
        return failure;
    failure = S_ISDIR(real.st_mode)   ? merge_folder(view, name, place, real.st_mode)
              : S_ISLNK(real.st_mode) ? copy_link(name, place)
                                      : errno_of(mknod(place, RIG_STUB_MODE, 0));
    if (failure)
        return failure;
    copy_times(place, &real);
    g_hash_table_add(view->claimed, g_strdup(name));
    return 0;
}

static int claim_parent(rig_view *view, const char *name) {
    g_autofree char *parent = parent_of(name);
    return *name ? claim(view, parent) : 0;
}

/* Makes a merged folder's listing complete. */
static int claim_children(rig_view *view, const char *name, const char *place) {
    if (!g_hash_table_contains(view->merged, name))
        return 0;
    struct stat before;
    if (lstat(place, &before) != 0)
        return errno;
    g_autoptr(GDir) listing = g_dir_open(real_place(name), 0, NULL);
    if (!listing)
        return EACCES;
    int failure = 0;
    for (const char *child; !failure && (child = g_dir_read_name(listing));) {
        g_autofree char *child_name = g_strconcat(name, "/", child, NULL);
        failure = strcmp(child_name, view->scratch) == 0 ? 0 : claim(view, child_name);
        if (failure != ENOSPC && failure != EDQUOT)
            failure = 0; /* It has gone since, or cannot be looked at. */
    }
    copy_times(place, &before);
    return failure;
}

static int pin_stub(const char *name, const char *place) {
    int stub = open(place, O_WRONLY | O_CLOEXEC);
    if (stub < 0)
        return errno;
    int failure = write(stub, name, strlen(name)) == (ssize_t)strlen(name) ? 0 : ENOSPC;
    close(stub);
    return failure;
}

/* Makes something in the upper tree independent of its name, so that it can be removed; or, with
 * all that is in it, moved. */
static int detach(rig_view *view, const char *name, bool moves) {
    char place[PATH_MAX];
    struct stat status;
    int failure = rig_view_upper_place(view, name, place);
    if (failure || (failure = errno_of(lstat(place, &status))))
        return failure;
    g_hash_table_remove(view->renamed, name);
    if (moves && status.st_mode == RIG_STUB_MODE && status.st_size == 0)
        return pin_stub(name, place);
    if (!S_ISDIR(status.st_mode))
        return 0;
    if ((failure = claim_children(view, name, place)))
        return failure;
    g_hash_table_remove(view->merged, name);
    g_hash_table_remove(view->unwritable, name);
    g_hash_table_remove(view->read_in_place, name);
    g_autoptr(GDir) listing = moves ? g_dir_open(place, 0, NULL) : NULL;
    for (const char *child; !failure && listing && (child = g_dir_read_name(listing));) {
        g_autofree char *child_name = g_strconcat(name, "/", child, NULL);
        failure = detach(view, child_name, true);
    }
    return failure;
}

static int use_upper_place(const rig_view *view, rig_entry *entry) {
    entry->diverges = true;
    return rig_view_upper_place(view, entry->name, entry->place);
}

/* For a call that adds the entry to its folder, or takes it out. */
static int change_folder(rig_view *view, rig_entry *entry) {
    if (!*entry->name)
        return EBUSY;
    g_autofree char *parent = parent_of(entry->name);
    int failure = entry->is_claimed ? 0 : claim(view, parent);
    if (failure || (failure = GPOINTER_TO_INT(g_hash_table_lookup(view->unwritable, parent))))
        return failure;
    if (!entry->is_claimed && entry->exists)
        failure = claim(view, entry->name);
    else if (!entry->is_claimed)
        g_hash_table_add(view->claimed, g_strdup(entry->name));
    if (failure || (failure = use_upper_place(view, entry)))
        return failure;
    /* Another program has deleted the file that the stub stood for. */
    return entry->is_stub && !entry->exists ? errno_of(unlink(entry->place)) : 0;
}

static bool is_at_real_place(const rig_entry *entry) {
    return !entry->is_claimed || entry->is_stub;
}

static int copy_up(rig_view *view, rig_entry *entry, bool with_contents) {
    g_autofree char *copy = g_build_filename(view->scratch, "copy", NULL);
    int failure = entry->is_claimed ? 0 : claim(view, entry->name);
    if (failure || (failure = rig_copy_file(entry->place, copy, with_contents)))
        return failure;
    if ((failure = use_upper_place(view, entry)) ||
        (failure = errno_of(rename(copy, entry->place))))
        unlink(copy);
    return failure;
}

static int prepare_to_read(rig_view *view, const rig_entry *entry) {
    if (!S_ISDIR(entry->status.st_mode))
        return 0;
    if (entry->is_claimed)
        g_hash_table_remove(view->read_in_place, entry->name);
    else
        g_hash_table_add(view->read_in_place, g_strdup(entry->name));
    return claim_children(view, entry->name, entry->place);
}

static int prepare_to_write(rig_view *view, rig_entry *entry, bool keeps_contents) {
    g_hash_table_remove(view->renamed, entry->name);
    /* The kernel refuses a folder or a link, and a pipe or a device stores nothing. */
    if (!is_at_real_place(entry) || !S_ISREG(entry->status.st_mode))
        return 0;
    return eaccess(entry->place, W_OK) != 0 ? errno : copy_up(view, entry, keeps_contents);
}

static int prepare_attributes(rig_view *view, rig_entry *entry) {
    const char *real = is_at_real_place(entry) ? entry->place : real_place(entry->name);
    if (!is_at_real_place(entry) && !g_hash_table_contains(view->merged, entry->name))
        return 0;
    struct stat status;
    if (lstat(real, &status) != 0)
        return errno;
    if (status.st_uid != geteuid() && eaccess(real, W_OK) != 0)
        return errno == EACCES ? EPERM : errno;
    if (S_ISREG(status.st_mode))
        return copy_up(view, entry, true);
    if (!S_ISDIR(status.st_mode) && !S_ISLNK(status.st_mode))
        return EPERM;
    int failure = claim(view, entry->name);
    /* From here on, the upper folder's own mode decides. */
    g_hash_table_remove(view->unwritable, entry->name);
    return failure ? failure : use_upper_place(view, entry);
}

int rig_view_prepare(rig_view *view, rig_use use, bool creates, rig_entry *entry) {
    if (entry->is_real)
        return 0;
    if (!entry->exists)
        return creates ? change_folder(view, entry) : ENOENT;
    int failure = 0;
    switch (use) {
    case RIG_USE_LOOK:
        break;
    case RIG_USE_TEST:
        if (g_hash_table_contains(view->unwritable, entry->name))
            g_strlcpy(entry->place, real_place(entry->name), PATH_MAX);
        break;
    case RIG_USE_READ:
        return prepare_to_read(view, entry);
    case RIG_USE_CLIMB:
        if (!g_hash_table_contains(view->read_in_place, entry->name))
            return prepare_to_read(view, entry);
        g_strlcpy(entry->place, real_place(entry->name), PATH_MAX);
        break;
    case RIG_USE_WRITE:
    case RIG_USE_OVERWRITE:
        return prepare_to_write(view, entry, use == RIG_USE_WRITE);
    case RIG_USE_ATTRIBUTES:
        return prepare_attributes(view, entry);
    case RIG_USE_CREATE:
        return EEXIST;
    case RIG_USE_REMOVE:
    case RIG_USE_MOVE:
        failure = change_folder(view, entry);
        return failure ? failure : detach(view, entry->name, use == RIG_USE_MOVE);
    }
    return 0;
}

int rig_view_shorten(rig_view *view, rig_entry *entry) {
    g_autofree char *folder = parent_of(entry->place);
    g_autofree char *link = g_strdup_printf("%s/%u", view->scratch, view->short_links++);
    g_autofree char *place = g_strconcat(link, entry->place + strlen(folder), NULL);
    g_strlcpy(entry->place, place, PATH_MAX);
    return errno_of(symlink(folder, link));
}

static GHashTable *new_names(void) {
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

rig_view *rig_view_new(const char *scratch, const char *const *writable, GError **error) {
    g_autoptr(rig_view) view = g_new(rig_view, 1);
    *view = (rig_view){
        .scratch = g_strdup(scratch),
        .upper = g_build_filename(scratch, "upper", NULL),
        .writable = writable,
        .claimed = new_names(),
        .merged = new_names(),
        .unwritable = new_names(),
        .real_folders = new_names(),
        .read_in_place = new_names(),
        .renamed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
    };
    /* The scratch folder is left out of listings, which takes a merged parent. */
    int failure = claim_parent(view, scratch);
    if (!failure)
        return g_steal_pointer(&view);
    rig_bad_environment(error, "%s: %s", view->upper, g_strerror(failure));
    return NULL;
}

void rig_view_free(rig_view *view) {
    g_free(view->scratch);
    g_free(view->upper);
    g_hash_table_unref(view->claimed);
    g_hash_table_unref(view->merged);
    g_hash_table_unref(view->unwritable);
    g_hash_table_unref(view->renamed);
    g_hash_table_unref(view->real_folders);
    g_hash_table_unref(view->read_in_place);
    g_free(view);
}
