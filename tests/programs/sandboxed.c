/* Runs a command in a dry run's sandbox, with no virtual GPU, on a system that may lack things. */
#include "dry_run/sandbox.h"
#include "record/launch.h"

#include <errno.h>
#include <grp.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* As a container's profile does. */
static void refuse(uint32_t call) {
    struct sock_filter program[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, call, 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
              &(struct sock_fprog){G_N_ELEMENTS(program), program}) != 0)
        g_error("seccomp: %s", g_strerror(errno));
}

static void become(uid_t user) {
    if (setgroups(0, NULL) != 0 || setgid(user) != 0 || setuid(user) != 0 ||
        prctl(PR_SET_DUMPABLE, 1) != 0)
        g_error("setuid: %s", g_strerror(errno));
}

int main(int argc, char **argv) {
    g_autoptr(GPtrArray) writable = g_ptr_array_new();
    rig_sandbox sandbox = {.output_fd = -1, .error_fd = -1};
    long runs = 1;
    for (int option; (option = getopt(argc, argv, "+w:n:u:asPL")) > 0;) {
        if (option == 'w')
            g_ptr_array_add(writable, optarg);
        else if (option == 'n')
            runs = strtol(optarg, NULL, 10);
        else if (option == 'u')
            become((uid_t)strtol(optarg, NULL, 10));
        else if (option == 'a')
            sandbox.unprotected = true;
        else if (option == 's')
            sandbox.output_fd = STDERR_FILENO, sandbox.error_fd = STDOUT_FILENO;
        else
            refuse(option == 'P' ? SYS_ptrace : SYS_landlock_create_ruleset);
    }
    g_ptr_array_add(writable, NULL);
    g_auto(GStrv) environment = rig_disable_trackers(g_get_environ());
    sandbox.command = (const char *const *)argv + optind;
    sandbox.environment = environment;
    sandbox.writable = (const char *const *)writable->pdata;
    int status = 0;
    for (; runs > 0 && !rig_launch_was_interrupted(); runs--) {
        g_autoptr(GError) error = NULL;
        if (!rig_sandbox_run(&sandbox, &status, &error)) {
            fprintf(stderr, "%s\n", error->message);
            return error->code == RIG_ERROR_INPUT ? 2 : 3;
        }
    }
    return status;
}
