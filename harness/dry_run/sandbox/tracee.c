#include "dry_run/sandbox/tracee.h"

#include <elf.h>
#include <errno.h>
#include <glib.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

enum { WORD_BYTES = sizeof(long), RED_ZONE_BYTES = 128, USUAL_PATH_BYTES = 256 };

#if defined(__x86_64__)
#define ARGUMENTS(r)                                                                               \
    { &(r)->rdi, &(r)->rsi, &(r)->rdx, &(r)->r10, &(r)->r8, &(r)->r9 }
#define NUMBER orig_rax
#define RESULT rax
#define STACK rsp
#else
#define ARGUMENTS(r)                                                                               \
    { (r)->regs, (r)->regs + 1, (r)->regs + 2, (r)->regs + 3, (r)->regs + 4, (r)->regs + 5 }
#define NUMBER regs[8]
#define RESULT regs[0]
#define STACK sp
#endif

static bool set_registers(pid_t thread, long kind, void *data, size_t bytes) {
    return ptrace(PTRACE_SETREGSET, thread, kind, &(struct iovec){data, bytes}) == 0;
}

static bool store_registers(rig_tracee *tracee) {
    return set_registers(tracee->thread, NT_PRSTATUS, &tracee->registers, sizeof tracee->registers);
}

static void set_arguments(struct user_regs_struct *registers, const uint64_t arguments[6]) {
    unsigned long long *const slots[] = ARGUMENTS(registers);
    for (size_t i = 0; i < G_N_ELEMENTS(slots); i++)
        *slots[i] = arguments[i];
}

bool rig_tracee_load(pid_t thread, rig_tracee *tracee) {
    *tracee = (rig_tracee){thread};
    struct user_regs_struct *registers = &tracee->registers;
    if (ptrace(PTRACE_GETREGSET, thread, (long)NT_PRSTATUS,
               &(struct iovec){registers, sizeof *registers}) != 0)
        return false;
    unsigned long long *const slots[] = ARGUMENTS(registers);
    for (size_t i = 0; i < G_N_ELEMENTS(slots); i++)
        tracee->arguments[i] = *slots[i];
    tracee->number = (long)registers->NUMBER;
    tracee->free_stack = registers->STACK - RED_ZONE_BYTES;
    return true;
}

bool rig_tracee_store(rig_tracee *tracee) {
    set_arguments(&tracee->registers, tracee->arguments);
    return store_registers(tracee);
}

bool rig_tracee_restore(const rig_tracee *entry) {
    rig_tracee now;
    if (!rig_tracee_load(entry->thread, &now))
        return false;
    unsigned long long result = now.registers.RESULT;
    set_arguments(&now.registers, entry->arguments);
    now.registers.RESULT = result;
    return store_registers(&now);
}

bool rig_tracee_skip(rig_tracee *tracee, long result) {
    tracee->registers.RESULT = (unsigned long long)result;
#if defined(__x86_64__)
    tracee->registers.NUMBER = (unsigned long long)-1;
#else
    if (!set_registers(tracee->thread, NT_ARM_SYSTEM_CALL, &(int){-1}, sizeof(int)))
        return false;
#endif
    return store_registers(tracee);
}

static bool peek(const rig_tracee *tracee, uint64_t address, long *word) {
    errno = 0;
    *word = ptrace(PTRACE_PEEKDATA, tracee->thread, address, NULL);
    return errno == 0;
}

/* Both of these go by aligned words, which never reach into a page that the data does not. */

bool rig_tracee_read(const rig_tracee *tracee, uint64_t address, void *data, size_t bytes,
                     bool is_text) {
    /* One call does for nearly every path, but some containers refuse it. */
    size_t first_bytes = MIN(bytes, USUAL_PATH_BYTES);
    if (process_vm_readv(tracee->thread, &(struct iovec){data, first_bytes}, 1,
                         &(struct iovec){(void *)address, first_bytes}, 1,
                         0) == (ssize_t)first_bytes &&
        (first_bytes == bytes || (is_text && memchr(data, 0, first_bytes))))
        return true;
    for (size_t done = 0; done < bytes;) {
        size_t offset = (address + done) % WORD_BYTES;
        size_t length = MIN(WORD_BYTES - offset, bytes - done);
        long word = 0;
        if (!peek(tracee, address + done - offset, &word))
            return false;
        const char *copied = memcpy((char *)data + done, (char *)&word + offset, length);
        if (is_text && memchr(copied, 0, length))
            break;
        done += length;
    }
    return true;
}

bool rig_tracee_write(const rig_tracee *tracee, uint64_t address, const void *data, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        size_t offset = (address + done) % WORD_BYTES;
        size_t length = MIN(WORD_BYTES - offset, bytes - done);
        long word = 0;
        if (length < WORD_BYTES && !peek(tracee, address + done - offset, &word))
            return false;
        memcpy((char *)&word + offset, (const char *)data + done, length);
        if (ptrace(PTRACE_POKEDATA, tracee->thread, address + done - offset, word) != 0)
            return false;
        done += length;
    }
    return true;
}

bool rig_tracee_pass(rig_tracee *tracee, int argument, const void *data, size_t bytes) {
    tracee->free_stack = (tracee->free_stack - bytes) / WORD_BYTES * WORD_BYTES;
    tracee->arguments[argument] = tracee->free_stack;
    return rig_tracee_write(tracee, tracee->free_stack, data, bytes);
}
