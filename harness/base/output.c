#include "base/output.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_DRAFTS = 16 };

typedef struct {
    atomic_bool taken, filled;
    char path[PATH_MAX];
} listed_draft;

static listed_draft own_drafts[MAX_DRAFTS];
static listed_draft *drafts = own_drafts;
static FILE *moved_stdout;

static void list_draft(const char *path) {
    for (size_t i = 0; i < MAX_DRAFTS; i++) {
        if (atomic_exchange(&drafts[i].taken, true))
            continue;
        g_strlcpy(drafts[i].path, path, sizeof drafts[i].path);
        drafts[i].filled = true;
        return;
    }
}

static void unlist_draft(const char *path) {
    for (size_t i = 0; i < MAX_DRAFTS; i++) {
        if (drafts[i].filled && strcmp(drafts[i].path, path) == 0) {
            drafts[i].filled = false;
            drafts[i].taken = false;
        }
    }
}

void rig_output_remove_drafts(void) {
    for (size_t i = 0; i < MAX_DRAFTS; i++) {
        if (drafts[i].filled)
            unlink(drafts[i].path);
    }
}

FILE *rig_standard_output(void) {
    return moved_stdout ? moved_stdout : stdout;
}

bool rig_output_prepare_fork(GError **error) {
    void *shared =
        mmap(NULL, sizeof own_drafts, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return rig_no_memory(error);
    drafts = memcpy(shared, own_drafts, sizeof own_drafts);
    moved_stdout = fdopen(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), "w");
    return moved_stdout || rig_bad_environment(error, "standard output is not open");
}

bool rig_output_is_standard(const char *path) {
    static const char *const names[] = {"-", "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1", NULL};
    return g_strv_contains(names, path);
}

static bool cannot_write(const char *path, int reason, GError **error) {
    bool mistyped = reason == ENOENT || reason == ENOTDIR || reason == EISDIR;
    g_set_error(error, RIG_ERROR, mistyped ? RIG_ERROR_INPUT : RIG_ERROR_ENVIRONMENT,
                "%s: cannot write it: %s", strcmp(path, "-") == 0 ? "standard output" : path,
                g_strerror(reason));
    return false;
}

static FILE *open_draft(rig_output *output, mode_t mode) {
    g_autofree char *resolved = realpath(output->path, NULL);
    if (resolved && access(resolved, W_OK) != 0)
        return NULL;
    output->final_path = g_strdup(resolved ? resolved : output->path);
    g_autofree char *folder = g_path_get_dirname(output->final_path);
    g_autofree char *draft_path = g_build_filename(folder, ".allocrig-XXXXXX", NULL);
    int descriptor = g_mkstemp_full(draft_path, O_RDWR | O_CLOEXEC, (int)mode);
    if (descriptor < 0)
        return NULL;
    output->draft_path = g_steal_pointer(&draft_path);
    list_draft(output->draft_path);
    return fdopen(descriptor, "w");
}

bool rig_output_open(rig_output *output, const char *path, GError **error) {
    *output = (rig_output){.path = g_strdup(path)};
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (rig_output_is_standard(path))
        output->stream = rig_standard_output();
    else if (exists && !S_ISREG(status.st_mode))
        output->stream = fopen(path, "we");
    else
        output->stream = open_draft(output, exists ? status.st_mode & 0777 : 0666);
    return output->stream || cannot_write(path, errno, error);
}

bool rig_output_commit(rig_output *output, GError **error) {
    FILE *stream = g_steal_pointer(&output->stream);
    bool written = fflush(stream) == 0 && !ferror(stream);
    if (stream != rig_standard_output())
        written &= fclose(stream) == 0;
    if (written && output->draft_path)
        written = rename(output->draft_path, output->final_path) == 0;
    if (!written)
        cannot_write(output->path, errno, error);
    rig_output_close(output);
    return written;
}

void rig_output_close(rig_output *output) {
    if (output->stream && output->stream != rig_standard_output())
        fclose(output->stream);
    if (output->draft_path) {
        unlink(output->draft_path);
        unlist_draft(output->draft_path);
    }
    g_free(output->path);
    g_free(output->draft_path);
    g_free(output->final_path);
    *output = (rig_output){0};
}

bool rig_output_write_text(const char *path, const char *text, GError **error) {
    g_auto(rig_output) output = {0};
    if (!rig_output_open(&output, path, error))
        return false;
    fputs(text, output.stream);
    return rig_output_commit(&output, error);
}

bool rig_output_check(const char *path, const char *const *inputs, GError **error) {
    if (!path || rig_output_is_standard(path))
        return true;
    struct stat written;
    bool exists = stat(path, &written) == 0;
    /* Opening a pipe just to try it would end its reader's input. */
    if (exists && !S_ISREG(written.st_mode) && !S_ISDIR(written.st_mode))
        return true;
    for (; exists && inputs && *inputs; inputs++) {
        struct stat read;
        int status = g_str_equal(*inputs, "-") ? fstat(STDIN_FILENO, &read) : stat(*inputs, &read);
        if (status == 0 && read.st_dev == written.st_dev && read.st_ino == written.st_ino)
            return rig_bad_input(error, "%s: it is an input, so it will not be overwritten", path);
    }
    g_auto(rig_output) trial = {0};
    return rig_output_open(&trial, path, error);
}
