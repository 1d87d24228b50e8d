/* Threads claim entries with one atomic addition, and take a lock only to grow the file.
 *
 * Files are handled through syscall(): libc's wrappers are cancellation points, which malloc is
 * not, and other preloaded libraries replace them with code that allocates. No descriptor is kept
 * open, as programs close those that they do not know. */
#include "log.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/single_threaded.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    MAX_PAGE_BYTES = 64 << 10,
    /* The file doubles from the first size until it grows by whole windows, so that a build of
     * thousands of short processes takes little disk. */
    FIRST_BYTES = MAX_PAGE_BYTES,
    WINDOW_BYTES = 8 << 20,
    WINDOW_ENTRIES = WINDOW_BYTES / sizeof(rig_log_entry),
    HEADER_ENTRIES = sizeof(rig_log_header) / sizeof(rig_log_entry),
    MAX_WINDOWS = (UINT64_C(1) << 31) / WINDOW_ENTRIES, /* As many events as a trace can hold. */
};

/* All zeroes is a process with no log yet, which is what a forked child must see. So this has its
 * pages to itself, and the kernel wipes them at a fork. */
static _Alignas(MAX_PAGE_BYTES) union {
    struct {
        _Atomic uint64_t claimed;
        pthread_mutex_t growing;
        char path[PATH_MAX]; /* Keeps what every call reads off the line that every call writes. */
        atomic_bool ended;
        _Atomic uint64_t file_entries;
        rig_log_entry *windows[MAX_WINDOWS];
    };
    char pages[MAX_PAGE_BYTES];
} state;

/* Kept across a fork, since the program may have cleared its environment by then. */
static char folder[PATH_MAX - 32];

static rig_log_header *header(void) {
    return (rig_log_header *)state.windows[0];
}

static void forget_log(void) {
    memset(&state, 0, sizeof state);
}

static bool find_folder(void) {
    if (folder[0])
        return true;
    const char *name = getenv(RIG_LOG_FOLDER_VARIABLE);
    if (!name || strlen(name) >= sizeof folder)
        return false;
    memcpy(folder, name, strlen(name) + 1);
    /* Unlike a fork handler, wiping also covers a raw clone(). Some sandboxes lack it. */
    return madvise(&state, sizeof state, MADV_WIPEONFORK) == 0 ||
           pthread_atfork(NULL, NULL, forget_log) == 0;
}

static long open_log(int flags) {
    return syscall(SYS_openat, AT_FDCWD, state.path, O_RDWR | O_CLOEXEC | flags, 0600);
}

/* A process keeps its id through an exec, so the name also counts its programs. */
static long create_log(void) {
    for (unsigned program = 0;; program++) {
        snprintf(state.path, sizeof state.path, "%s/%010d.%010u", folder, getpid(), program);
        long file = open_log(O_CREAT | O_EXCL);
        if (file >= 0 || errno != EEXIST)
            return file;
    }
}

/* Disk space is taken up front, or a full disk would be a SIGBUS in the program. */
static bool extend_file(long file, uint64_t old_bytes, uint64_t new_bytes) {
    struct rlimit limit;
    if (new_bytes > (uint64_t)MAX_WINDOWS * WINDOW_BYTES ||
        (getrlimit(RLIMIT_FSIZE, &limit) == 0 && new_bytes > limit.rlim_cur)) {
        errno = EFBIG;
        return false;
    }
    static char zeroes[FIRST_BYTES];
    while (old_bytes < new_bytes) {
        size_t length = sizeof zeroes - old_bytes % sizeof zeroes;
        long written = syscall(SYS_pwrite64, file, zeroes, length, old_bytes);
        if (written < 0 && errno != EINTR)
            return false;
        old_bytes += written > 0 ? (uint64_t)written : 0;
    }
    return true;
}

static bool map_window(long file, uint64_t number) {
    void *window = mmap(NULL, WINDOW_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, (int)file,
                        (off_t)(number * WINDOW_BYTES));
    if (window == MAP_FAILED)
        return false;
    madvise(window, WINDOW_BYTES, MADV_DONTFORK);
    state.windows[number] = window;
    if (number == 0) {
        snprintf(header()->program, sizeof header()->program, "%s", program_invocation_short_name);
        header()->process_id = getpid();
    } else {
        /* A full window stays mapped for a slow thread, but leaves the resident set. */
        madvise(state.windows[number - 1], WINDOW_BYTES, MADV_DONTNEED);
    }
    return true;
}

static void mark_failed(long file) {
    const struct timespec times[2] = {{errno}, {errno}};
    syscall(SYS_utimensat, file, NULL, times, 0);
    syscall(SYS_fchmod, file, 0600 | RIG_LOG_FAILED_MODE);
}

static bool grow(void) {
    uint64_t old_bytes = state.file_entries * sizeof(rig_log_entry);
    uint64_t step = old_bytes < WINDOW_BYTES ? old_bytes : WINDOW_BYTES;
    uint64_t new_bytes = old_bytes ? old_bytes + step : FIRST_BYTES;
    long file = old_bytes ? open_log(0) : create_log();
    if (file < 0)
        return false;
    bool grown = extend_file(file, old_bytes, new_bytes) &&
                 (old_bytes % WINDOW_BYTES || map_window(file, old_bytes / WINDOW_BYTES));
    if (!grown && old_bytes == 0)
        mark_failed(file);
    syscall(SYS_close, file);
    if (grown)
        state.file_entries = new_bytes / sizeof(rig_log_entry);
    return grown;
}

__attribute__((noinline)) static bool make_room(uint64_t index) {
    if (state.ended)
        return index < state.file_entries;
    int saved_errno = errno;
    pthread_mutex_lock(&state.growing);
    while (!state.ended && index >= state.file_entries) {
        state.ended = !find_folder() || !grow();
        if (state.ended && header())
            header()->stopped_by = errno;
    }
    pthread_mutex_unlock(&state.growing);
    errno = saved_errno;
    return index < state.file_entries;
}

void rig_log_start(void) {
    make_room(0);
}

/* An atomic addition costs as much as the rest of a hook, so a lone thread is spared it. */
static uint64_t next_claim(void) {
    if (!__libc_single_threaded)
        return state.claimed++;
    uint64_t claim = atomic_load_explicit(&state.claimed, memory_order_relaxed);
    atomic_store_explicit(&state.claimed, claim + 1, memory_order_relaxed);
    return claim;
}

rig_log_entry *rig_log_claim(void) {
    uint64_t index = HEADER_ENTRIES + next_claim();
    if (index >= state.file_entries && !make_room(index))
        return NULL;
    return &state.windows[index / WINDOW_ENTRIES][index % WINDOW_ENTRIES];
}
