#include "vgpu/report.h"

#include "vgpu/callers.h"

#include <fcntl.h>
#include <inttypes.h>
#include <search.h>
#include <stdio.h>
#include <sys/time.h>
#include <unistd.h>

enum { MAX_LINE = 8192 };

static char path[PATH_MAX];
static int notes_file = -1, log_file = -1;
static void *noted;
bool vgpu_is_hooked;

const char *vgpu_report_path(void) {
    const char *folder = vgpu_machine()->folder;
    if (!folder || path[0])
        return folder ? path : NULL;
    /* The process's number orders the reports, but comes round again after an exec. */
    snprintf(path, sizeof path, "%s/%010d-XXXXXX.notes", folder, getpid());
    notes_file = mkostemps(path, sizeof ".notes" - 1, O_CLOEXEC);
    if (notes_file < 0)
        vgpu_abort("%s: cannot write a report there: %m", folder);
    *strrchr(path, '.') = '\0';
    struct timeval now;
    gettimeofday(&now, NULL);
    dprintf(notes_file, "started\t%ld%06ld\n", now.tv_sec, now.tv_usec);
    return path;
}

void vgpu_report_forked(void) {
    close(notes_file);
    close(log_file);
    notes_file = log_file = -1;
    path[0] = '\0';
    noted = NULL;
}

static void append(int file, const char *text) {
    if (write(file, text, strlen(text)) != (ssize_t)strlen(text))
        vgpu_abort("%s: cannot write a report there: %m", vgpu_machine()->folder);
}

static int by_text(const void *a, const void *b) {
    return strcmp(a, b);
}

void vgpu_note(const char *key, const char *fields) {
    char line[MAX_LINE];
    snprintf(line, sizeof line, "%s\t%.8000s\n", key, fields);
    if (!vgpu_report_path() || tfind(line, &noted, by_text))
        return;
    tsearch(strcpy(vgpu_allocate(strlen(line) + 1), line), &noted, by_text); /* NOLINT */
    append(notes_file, line);
}

void vgpu_note_estimate(const char *reason) {
    vgpu_note("estimate", reason);
}

void vgpu_note_read(void) {
    vgpu_caller caller;
    if (!vgpu_machine()->folder || !vgpu_callers(&caller, 1))
        return;
    char fields[MAX_LINE];
    snprintf(fields, sizeof fields, "bytes\t%s\t0\t%s", caller.file, caller.function);
    vgpu_note("read", fields);
}

static void log_line(const char *line) {
    if (log_file < 0) {
        char name[PATH_MAX + sizeof ".csv"];
        snprintf(name, sizeof name, "%s.csv", vgpu_report_path());
        log_file = open(name, O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
        append(log_file, "op,id,bytes,device,value,stack\n");
    }
    append(log_file, line);
}

void vgpu_log(const char *op, const vgpu_device *device, uint64_t id, uint64_t bytes) {
    enum { MAX_FRAMES = 16 };
    if (!vgpu_machine()->folder)
        return;
    char line[MAX_LINE];
    snprintf(line, sizeof line, "%d\t%d", device->number, device->place);
    vgpu_note("gpu", line);
    char *end =
        line + sprintf(line, "%s,%" PRIu64 ",%" PRIu64 ",%d,,", op, id, bytes, device->number);
    vgpu_caller callers[MAX_FRAMES];
    size_t count = !vgpu_is_hooked && bytes ? vgpu_callers(callers, MAX_FRAMES) : 0;
    _Static_assert(sizeof callers + 1024 <= sizeof line, "the line holds every frame");
    for (size_t i = 0; i < count; i++)
        end += sprintf(end, "%s%s:0:%s", i ? "|" : "", callers[i].file, callers[i].function);
    memcpy(end, "\n", sizeof "\n");
    log_line(line);
}

void vgpu_log_fact(const vgpu_device *device, const char *name, uint64_t value) {
    char line[128];
    snprintf(line, sizeof line, "set,%s,,%d,%" PRIu64 ",\n", name, device->number, value);
    if (vgpu_machine()->folder)
        log_line(line);
}
