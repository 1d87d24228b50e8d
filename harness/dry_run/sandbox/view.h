/* A copy-on-write view of all files, like an overlay mount but with no privilege needed.
 *
 * A "name" is an absolute path with no links in it, as the command believes it to be; the root's is
 * empty. A "place" is the path to give the kernel. Whatever the command changes has its place in
 * the upper tree, under the scratch folder, and the kernel itself then carries out the call there.
 */
#ifndef ALLOCRIG_DRY_RUN_SANDBOX_VIEW_H
#define ALLOCRIG_DRY_RUN_SANDBOX_VIEW_H

#include "base/error.h"

#include <limits.h>
#include <sys/stat.h>

typedef struct {
    char *scratch, *upper;
    const char *const *writable; /* The names of the folders whose changes are real. */
    GHashTable *claimed;      /* Names that only the upper tree can have. Deleted, if it has not. */
    GHashTable *merged;       /* Upper folders whose unclaimed names are the real folder's. */
    GHashTable *unwritable;   /* Merged folders that really refuse changes, and the errno. */
    GHashTable *renamed;      /* Files not written since they were renamed, and the old name. */
    GHashTable *real_folders; /* Names seen to be folders, which most paths start with. */
    GHashTable *read_in_place; /* Folders that were last opened at their real place. */
    unsigned short_links;
} rig_view;

typedef struct {
    char name[PATH_MAX], place[PATH_MAX];
    struct stat status; /* Of the place, if it exists. */
    bool exists;
    bool is_real;    /* Changes to it are meant to be real. */
    bool is_claimed; /* It is looked for in the upper tree. */
    bool is_stub;  /* The upper tree has only a stub, which stands for the real file at `place`. */
    bool diverges; /* The kernel, given the command's own path, would not come to `place`. */
} rig_entry;

/* An upper file of this mode is a stub. It gives listings a name, and `rename` and `unlink`
 * something to act on, with no copy. It holds the real file's path, or nothing while that is its
 * own name. */
#define RIG_STUB_MODE (S_IFREG | S_ISVTX | S_IRUSR | S_IWUSR)

typedef enum {
    RIG_USE_LOOK,       /* stat, exec, chdir */
    RIG_USE_TEST,       /* access */
    RIG_USE_READ,       /* A file or a listing. */
    RIG_USE_CLIMB,      /* `rm -r` opens "..", and checks that it is the inode that it came from. */
    RIG_USE_WRITE,      /* Keeping the contents. */
    RIG_USE_OVERWRITE,  /* Dropping the contents. */
    RIG_USE_ATTRIBUTES, /* chmod, utime, the source of a hard link */
    RIG_USE_CREATE,     /* It must not exist. */
    RIG_USE_REMOVE,
    RIG_USE_MOVE, /* Either end of a rename. */
} rig_use;

/* `scratch` and `writable` are canonical paths. */
rig_view *rig_view_new(const char *scratch, const char *const *writable, GError **error);
void rig_view_free(rig_view *view);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(rig_view, rig_view_free)

/* Those below that return an int return 0, or the errno for the command. */

/* Resolves an absolute path for a thread, as the kernel would. Only its last part may be missing.
 */
int rig_view_find(rig_view *view, pid_t thread, const char *path, bool follows_link,
                  rig_entry *entry);
/* Makes the entry's place safe for a use. `creates` is whether the use makes what is missing. */
int rig_view_prepare(rig_view *view, rig_use use, bool creates, rig_entry *entry);
/* Gives the entry another place of about the length of the scratch folder's path. */
int rig_view_shorten(rig_view *view, rig_entry *entry);

/* Returns the name of a place in the upper tree, and any other path as it is. */
const char *rig_view_name_of(const rig_view *view, const char *place);
bool rig_view_is_real(const rig_view *view, const char *name);
int rig_view_upper_place(const rig_view *view, const char *name, char place[PATH_MAX]);

/* Whether `path` is `folder` or inside it. */
bool rig_is_within(const char *path, const char *folder);
int rig_read_link(const char *link, char target[PATH_MAX]);

#endif
