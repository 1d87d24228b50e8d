#include "dry_run/sandbox/scratch.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>
#include <unistd.h>

/* Checkpoints are too big for memory, and compiled kernels must be able to load. */
static bool is_suitable(const char *folder) {
    struct statfs system;
    return folder && access(folder, W_OK | X_OK) == 0 && statfs(folder, &system) == 0 &&
           system.f_type != TMPFS_MAGIC && system.f_type != RAMFS_MAGIC &&
           !(system.f_flags & ST_NOEXEC);
}

static const char *choose_parent(void) {
    const char *const choices[] = {g_getenv("TMPDIR"), "/var/tmp", "/tmp", g_get_user_cache_dir()};
    for (size_t i = 0; i < G_N_ELEMENTS(choices); i++) {
        if (is_suitable(choices[i]))
            return choices[i];
    }
    return g_get_tmp_dir();
}

char *rig_scratch_new(GError **error) {
    const char *parent = choose_parent();
    g_autofree char *pattern = g_build_filename(parent, "allocrig-XXXXXX", NULL);
    char *folder = g_mkdtemp(pattern) ? realpath(pattern, NULL) : NULL;
    if (!folder)
        rig_bad_environment(error, "%s: cannot make a folder for the command's writes: %s", parent,
                            g_strerror(errno));
    return folder;
}

/* Follows no link. The command may have left folders that it made read-only. */
static void remove_tree(int parent, const char *name) {
    if (unlinkat(parent, name, 0) == 0 || errno != EISDIR)
        return;
    fchmodat(parent, name, S_IRWXU, 0);
    int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *listing = folder < 0 ? NULL : fdopendir(folder);
    if (!listing)
        return;
    for (const struct dirent *child; (child = readdir(listing));) {
        if (strcmp(child->d_name, ".") != 0 && strcmp(child->d_name, "..") != 0)
            remove_tree(folder, child->d_name);
    }
    closedir(listing);
    unlinkat(parent, name, AT_REMOVEDIR);
}

void rig_scratch_remove(const char *folder) {
    remove_tree(AT_FDCWD, folder);
}

static int copy_range(int input, int output, off_t start, off_t end) {
    ssize_t sent = lseek(output, start, SEEK_SET) < 0 ? -1 : 1;
    while (sent > 0 && start < end)
        sent = sendfile(output, input, &start, (size_t)(end - start));
    return sent < 0 ? errno : 0;
}

/* Holes stay holes: a database such as LMDB may be a terabyte long, and nearly empty. */
static int copy_contents(const char *from, int output, off_t bytes) {
    int input = open(from, O_RDONLY | O_CLOEXEC);
    if (input < 0)
        return errno;
    int failure = ftruncate(output, bytes) == 0 ? 0 : errno;
    for (off_t start = 0, end = 0; !failure && end < bytes;) {
        if ((start = lseek(input, end, SEEK_DATA)) < 0 ||
            (end = lseek(input, start, SEEK_HOLE)) < 0) {
            failure = errno == ENXIO ? 0 : errno;
            break;
        }
        failure = copy_range(input, output, start, end);
    }
    close(input);
    return failure;
}

int rig_copy_file(const char *from, const char *to, bool with_contents) {
    struct stat original;
    if (stat(from, &original) != 0)
        return errno;
    int output = open(to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (output < 0)
        return errno;
    int failure = with_contents ? copy_contents(from, output, original.st_size) : 0;
    fchmod(output, original.st_mode & ACCESSPERMS);
    futimens(output, (struct timespec[]){original.st_atim, original.st_mtim});
    if (close(output) != 0 && !failure)
        failure = errno;
    if (failure)
        unlink(to);
    return failure;
}
