#include "dry_run/sandbox/landlock.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/landlock.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Older headers lack these two. Without the first, no file can move between folders. */
enum { ACCESS_REFER = 1 << 13, REFER_VERSION = 2, ACCESS_TRUNCATE = 1 << 14, TRUNCATE_VERSION = 3 };

enum {
    FILE_WRITES = LANDLOCK_ACCESS_FS_WRITE_FILE | ACCESS_TRUNCATE,
    ALL_WRITES = FILE_WRITES | ACCESS_REFER | LANDLOCK_ACCESS_FS_REMOVE_DIR |
                 LANDLOCK_ACCESS_FS_REMOVE_FILE | LANDLOCK_ACCESS_FS_MAKE_CHAR |
                 LANDLOCK_ACCESS_FS_MAKE_DIR | LANDLOCK_ACCESS_FS_MAKE_REG |
                 LANDLOCK_ACCESS_FS_MAKE_SOCK | LANDLOCK_ACCESS_FS_MAKE_FIFO |
                 LANDLOCK_ACCESS_FS_MAKE_BLOCK | LANDLOCK_ACCESS_FS_MAKE_SYM,
};

typedef struct {
    int descriptor;
    uint64_t handled;
} ruleset;

/* A rule that cannot be added leaves less allowed, which is safe. */
static void allow(const ruleset *rules, const char *path, uint64_t access) {
    struct landlock_path_beneath_attr rule = {access & rules->handled,
                                              open(path, O_PATH | O_CLOEXEC)};
    if (rule.parent_fd < 0)
        return;
    syscall(SYS_landlock_add_rule, rules->descriptor, LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
    close(rule.parent_fd);
}

static void allow_devices(const ruleset *rules) {
    g_autoptr(GDir) listing = g_dir_open("/dev", 0, NULL);
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        g_autofree char *path = g_build_filename("/dev", name, NULL);
        struct stat status;
        if (lstat(path, &status) == 0 && S_ISCHR(status.st_mode) &&
            !g_str_has_prefix(name, "nvidia"))
            allow(rules, path, FILE_WRITES);
    }
    allow(rules, "/dev/pts", FILE_WRITES);
}

/* So that the command can open /dev/stdout, or /dev/fd/3, where the user has redirected it. */
static void allow_open_files(const ruleset *rules) {
    g_autoptr(GDir) listing = g_dir_open("/proc/self/fd", 0, NULL);
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        int descriptor = (int)g_ascii_strtoll(name, NULL, 10);
        g_autofree char *path = g_build_filename("/proc/self/fd", name, NULL);
        if (fcntl(descriptor, F_GETFD) == 0 && (fcntl(descriptor, F_GETFL) & O_ACCMODE) != O_RDONLY)
            allow(rules, path, FILE_WRITES);
    }
}

int rig_landlock(const rig_view *view, bool alone) {
    long version = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    if (version < (alone ? TRUNCATE_VERSION : REFER_VERSION))
        return version < 0 ? errno : EOPNOTSUPP;
    struct landlock_ruleset_attr attributes = {
        version < TRUNCATE_VERSION ? ALL_WRITES & ~ACCESS_TRUNCATE : ALL_WRITES};
    ruleset rules = {(int)syscall(SYS_landlock_create_ruleset, &attributes, sizeof attributes, 0),
                     attributes.handled_access_fs};
    if (rules.descriptor < 0)
        return errno;
    allow(&rules, view->scratch, ALL_WRITES);
    for (const char *const *folder = view->writable; *folder; folder++)
        allow(&rules, *folder, ALL_WRITES);
    if (alone)
        allow(&rules, "/dev/shm", ALL_WRITES);
    allow(&rules, "/proc", FILE_WRITES);
    allow_devices(&rules);
    allow_open_files(&rules);
    int failure = syscall(SYS_landlock_restrict_self, rules.descriptor, 0) == 0 ? 0 : errno;
    close(rules.descriptor);
    return failure;
}
