/* The registers and memory of a traced thread that is stopped in a system call. */
#ifndef ALLOCRIG_DRY_RUN_SANDBOX_TRACEE_H
#define ALLOCRIG_DRY_RUN_SANDBOX_TRACEE_H

#include <linux/audit.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/user.h>

#if defined(__x86_64__)
#define RIG_AUDIT_ARCH AUDIT_ARCH_X86_64
#elif defined(__aarch64__)
#define RIG_AUDIT_ARCH AUDIT_ARCH_AARCH64
#else
#error "CUDA programs run only on x86-64 and AArch64"
#endif

typedef struct {
    pid_t thread;
    long number;
    uint64_t arguments[6];
    uint64_t free_stack; /* The thread has nothing below this address. */
    struct user_regs_struct registers;
} rig_tracee;

/* These return false if the thread has gone, or the memory is not there. */

bool rig_tracee_load(pid_t thread, rig_tracee *tracee);
/* Lets the call go ahead with `arguments` as they now are. */
bool rig_tracee_store(rig_tracee *tracee);
/* At the call's exit, puts back the arguments of `entry`: compiled code counts on them. */
bool rig_tracee_restore(const rig_tracee *entry);
/* Makes the call return `result` without being run. */
bool rig_tracee_skip(rig_tracee *tracee, long result);

/* With `is_text`, this stops after a zero byte. */
bool rig_tracee_read(const rig_tracee *tracee, uint64_t address, void *data, size_t bytes,
                     bool is_text);
bool rig_tracee_write(const rig_tracee *tracee, uint64_t address, const void *data, size_t bytes);
/* Copies data to the free part of the stack, and points an argument at it. */
bool rig_tracee_pass(rig_tracee *tracee, int argument, const void *data, size_t bytes);

#endif
