#include "dry_run/sandbox/calls.h"

#include "dry_run/sandbox/tracee.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FILE_AT(use, folder, path)                                                                 \
    { RIG_USE_##use, folder, path, true }
#define LINK_AT(use, folder, path)                                                                 \
    { RIG_USE_##use, folder, path, false }

static const rig_call calls[] = {
    {SYS_openat, FILE_AT(READ, 1, 2), 3, RIG_CALL_OPEN},
    {SYS_newfstatat, FILE_AT(LOOK, 1, 2), 4},
    {SYS_statx, FILE_AT(LOOK, 1, 2), 3},
    {SYS_statfs, FILE_AT(LOOK, 0, 1)},
    {SYS_readlinkat, LINK_AT(LOOK, 1, 2)},
    {SYS_chdir, FILE_AT(LOOK, 0, 1)},
    {SYS_execve, FILE_AT(LOOK, 0, 1)},
    {SYS_execveat, FILE_AT(LOOK, 1, 2), 5},
    {SYS_getxattr, FILE_AT(LOOK, 0, 1)},
    {SYS_lgetxattr, LINK_AT(LOOK, 0, 1)},
    {SYS_listxattr, FILE_AT(LOOK, 0, 1)},
    {SYS_llistxattr, LINK_AT(LOOK, 0, 1)},
    {SYS_inotify_add_watch, FILE_AT(LOOK, 0, 2)},
    {SYS_faccessat, FILE_AT(TEST, 1, 2)},
    {SYS_faccessat2, FILE_AT(TEST, 1, 2), 4},
    {SYS_truncate, FILE_AT(WRITE, 0, 1)},
    {SYS_fchmod, FILE_AT(ATTRIBUTES, 1, 0)},
    {SYS_fchmodat, FILE_AT(ATTRIBUTES, 1, 2)},
    {SYS_fchown, FILE_AT(ATTRIBUTES, 1, 0)},
    {SYS_fchownat, FILE_AT(ATTRIBUTES, 1, 2), 5},
    {SYS_utimensat, FILE_AT(ATTRIBUTES, 1, 2), 4},
    {SYS_setxattr, FILE_AT(ATTRIBUTES, 0, 1)},
    {SYS_lsetxattr, LINK_AT(ATTRIBUTES, 0, 1)},
    {SYS_fsetxattr, FILE_AT(ATTRIBUTES, 1, 0)},
    {SYS_removexattr, FILE_AT(ATTRIBUTES, 0, 1)},
    {SYS_lremovexattr, LINK_AT(ATTRIBUTES, 0, 1)},
    {SYS_fremovexattr, FILE_AT(ATTRIBUTES, 1, 0)},
    {SYS_mkdirat, LINK_AT(CREATE, 1, 2)},
    {SYS_mknodat, LINK_AT(CREATE, 1, 2)},
    {SYS_symlinkat, LINK_AT(CREATE, 2, 3)},
    {SYS_linkat, LINK_AT(ATTRIBUTES, 1, 2), 5, .second = LINK_AT(CREATE, 3, 4)},
    {SYS_unlinkat, LINK_AT(REMOVE, 1, 2)},
    {SYS_renameat, LINK_AT(MOVE, 1, 2), .second = LINK_AT(MOVE, 3, 4)},
    {SYS_renameat2, LINK_AT(MOVE, 1, 2), .second = LINK_AT(MOVE, 3, 4)},
    {SYS_bind, LINK_AT(CREATE, 0, 2), .kind = RIG_CALL_SOCKET},
    {SYS_connect, FILE_AT(LOOK, 0, 2), .kind = RIG_CALL_SOCKET},
    {SYS_getcwd, .kind = RIG_CALL_GETCWD},
#ifdef SYS_open /* AArch64 has only those above. */
    {SYS_open, FILE_AT(READ, 0, 1), 2, RIG_CALL_OPEN},
    {SYS_creat, FILE_AT(READ, 0, 1), 0, RIG_CALL_OPEN},
    {SYS_stat, FILE_AT(LOOK, 0, 1)},
    {SYS_lstat, LINK_AT(LOOK, 0, 1)},
    {SYS_readlink, LINK_AT(LOOK, 0, 1)},
    {SYS_access, FILE_AT(TEST, 0, 1)},
    {SYS_chmod, FILE_AT(ATTRIBUTES, 0, 1)},
    {SYS_chown, FILE_AT(ATTRIBUTES, 0, 1)},
    {SYS_lchown, LINK_AT(ATTRIBUTES, 0, 1)},
    {SYS_utime, FILE_AT(ATTRIBUTES, 0, 1)},
    {SYS_utimes, FILE_AT(ATTRIBUTES, 0, 1)},
    {SYS_futimesat, FILE_AT(ATTRIBUTES, 1, 2)},
    {SYS_mkdir, LINK_AT(CREATE, 0, 1)},
    {SYS_mknod, LINK_AT(CREATE, 0, 1)},
    {SYS_symlink, LINK_AT(CREATE, 0, 2)},
    {SYS_link, LINK_AT(ATTRIBUTES, 0, 1), .second = LINK_AT(CREATE, 0, 2)},
    {SYS_unlink, LINK_AT(REMOVE, 0, 1)},
    {SYS_rmdir, LINK_AT(REMOVE, 0, 1)},
    {SYS_rename, LINK_AT(MOVE, 0, 1), .second = LINK_AT(MOVE, 0, 2)},
#endif
};

/* These would get past the view, or make a path mean something else to the tracer. */
static const long withheld[] = {SYS_openat2, SYS_io_uring_setup, SYS_open_by_handle_at,
                                SYS_chroot,  SYS_pivot_root,     SYS_mount,
                                SYS_umount2, SYS_move_mount,     SYS_setns};

/* Linux 6.6 has fchmodat2 here. It and all later calls are withheld, whatever they will do. */
enum { FIRST_UNKNOWN_CALL = 452 };

const rig_call *rig_call_find(long number) {
    for (size_t i = 0; i < G_N_ELEMENTS(calls); i++) {
        if (calls[i].number == number)
            return &calls[i];
    }
    return NULL;
}

#define LOAD(offset) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, (uint32_t)(offset))
#define FIELD(name) offsetof(struct seccomp_data, name)
#define JUMP(test, value, if_so, if_not)                                                           \
    BPF_JUMP(BPF_JMP | (test), (uint32_t)(value), if_so, if_not)
#define RETURN(action) BPF_STMT(BPF_RET, action)
#define WITHHOLD RETURN(SECCOMP_RET_ERRNO | ENOSYS)
#define APPEND(program, ...)                                                                       \
    g_array_append_vals(program, ((struct sock_filter[]){__VA_ARGS__}),                            \
                        G_N_ELEMENTS(((struct sock_filter[]){__VA_ARGS__})))

int rig_trap_calls(void) {
    g_autoptr(GArray) program = g_array_new(false, false, sizeof(struct sock_filter));
    APPEND(program, LOAD(FIELD(arch)), JUMP(BPF_JEQ, RIG_AUDIT_ARCH, 1, 0), WITHHOLD,
           LOAD(FIELD(nr)), JUMP(BPF_JGE, FIRST_UNKNOWN_CALL, 0, 1), WITHHOLD);
    for (size_t i = 0; i < G_N_ELEMENTS(withheld); i++)
        APPEND(program, JUMP(BPF_JEQ, withheld[i], 0, 1), WITHHOLD);
    for (const rig_call *call = calls; call < calls + G_N_ELEMENTS(calls); call++) {
        /* This is how libc spells fstat, which is half of all these calls and names no file. */
        if (call->first.use == RIG_USE_LOOK && call->flags)
            APPEND(program, JUMP(BPF_JEQ, call->number, 0, 4),
                   LOAD(FIELD(args) + (size_t)(call->flags - 1) * sizeof(uint64_t)),
                   JUMP(BPF_JSET, AT_EMPTY_PATH, 0, 1), RETURN(SECCOMP_RET_ALLOW));
        else
            APPEND(program, JUMP(BPF_JEQ, call->number, 0, 1));
        APPEND(program, RETURN(SECCOMP_RET_TRACE));
    }
    APPEND(program, RETURN(SECCOMP_RET_ALLOW));
    struct sock_fprog filter = {(unsigned short)program->len, (struct sock_filter *)program->data};
    long result =
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, &filter);
    return result == 0 ? 0 : errno;
}
