#include "stress/guard.h"

#include "base/isolate.h"
#include "base/text.h"

#include <fcntl.h>
#include <stdalign.h>
#include <unistd.h>

typedef struct {
    rig_whereabouts whereabouts;
    atomic_flag ending;
    bool out_of_memory;
    rig_finding finding;
    alignas(max_align_t) char notes[];
} report;

rig_whereabouts *rig_guard_whereabouts;
static report *own_report;

const char *rig_finding_name(rig_finding_kind kind) {
    static const char *const names[] = {
        [RIG_FOUND_NOTHING] = "nothing",
        [RIG_FOUND_OVERLAP] = "overlap",
        [RIG_FOUND_MISALIGNED] = "misaligned",
        [RIG_FOUND_TOO_SMALL] = "too-small",
        [RIG_FOUND_UNMAPPED] = "unmapped",
        [RIG_FOUND_EARLY_REUSE] = "early-reuse",
        [RIG_FOUND_EARLY_UNMAP] = "early-unmap",
        [RIG_FOUND_CORRUPTED] = "corrupted",
        [RIG_FOUND_WRONG_FIGURES] = "wrong-figures",
        [RIG_FOUND_OVER_LIMIT] = "over-limit",
        [RIG_FOUND_MISUSE] = "misuse",
        [RIG_FOUND_BAD_STATUS] = "bad-status",
        [RIG_FOUND_LEAK] = "leak",
        [RIG_FOUND_NO_RECOVERY] = "no-recovery",
        [RIG_FOUND_DIFFERENCE] = "difference",
        [RIG_FOUND_CRASH] = "crash",
        [RIG_FOUND_HANG] = "hang",
    };
    return names[kind];
}

/* Only the first thread to get here goes on. */
static void begin_ending(void) {
    while (atomic_flag_test_and_set(&own_report->ending))
        pause();
}

void rig_found(rig_finding_kind kind, const char *format, ...) {
    begin_ending();
    va_list arguments;
    va_start(arguments, format);
    g_vsnprintf(own_report->finding.text, sizeof own_report->finding.text, format, arguments);
    va_end(arguments);
    own_report->finding.kind = kind;
    _exit(EXIT_FAILURE);
}

void rig_guard_need(bool enough_memory) {
    if (G_LIKELY(enough_memory))
        return;
    begin_ending();
    own_report->out_of_memory = true;
    _exit(EXIT_FAILURE);
}

void *rig_guard_new(size_t bytes) {
    void *memory = g_try_malloc(bytes);
    rig_guard_need(memory != NULL);
    return memory;
}

static bool work_in_child(void *context, void *shared, GError **error) {
    const rig_guarded *guarded = context;
    own_report = shared;
    rig_guard_whereabouts = &own_report->whereabouts;
    if (guarded->quiet) {
        int nowhere = open("/dev/null", O_WRONLY);
        dup2(nowhere, STDOUT_FILENO);
        dup2(nowhere, STDERR_FILENO);
    }
    return guarded->work(guarded->context, own_report->notes, error);
}

static void explain_death(const rig_ending *ending, double hang_seconds, rig_finding *finding) {
    if (ending->kind == RIG_TIMED_OUT) {
        finding->kind = RIG_FOUND_HANG;
        g_snprintf(finding->text, sizeof finding->text, "the call did not return within %s",
                   rig_duration_text(hang_seconds).text);
    } else if (ending->kind == RIG_CRASHED) {
        finding->kind = RIG_FOUND_CRASH;
        g_snprintf(finding->text, sizeof finding->text, "it %s", ending->text);
    }
}

bool rig_guard_run(const rig_guarded *guarded, rig_finding *finding, GError **error) {
    size_t bytes = sizeof(report) + guarded->notes_bytes;
    g_autofree report *shared = g_malloc0(bytes);
    shared->whereabouts.event = RIG_NO_EVENT;
    if (guarded->notes)
        memcpy(shared->notes, guarded->notes, guarded->notes_bytes);
    rig_isolation isolation = {work_in_child, (void *)guarded, shared, bytes,
                               guarded->hang_seconds};
    rig_ending ending;
    if (!rig_isolate(&isolation, &ending, error))
        return false;
    if (shared->out_of_memory)
        return rig_no_memory(error);
    if (guarded->notes)
        memcpy(guarded->notes, shared->notes, guarded->notes_bytes);
    *finding = shared->finding;
    if (finding->kind == RIG_FOUND_NOTHING)
        explain_death(&ending, guarded->hang_seconds, finding);
    finding->event = shared->whereabouts.event;
    finding->call = shared->whereabouts.call;
    return true;
}
