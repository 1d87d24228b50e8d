#include "base/progress.h"

#include "base/clock.h"

enum { SILENCE_NS = 500000000 };

static _Thread_local rig_progress_listener *current_listener;
static _Thread_local int64_t latest_report_ns;

void rig_progress_listen(rig_progress_listener *listener) {
    current_listener = listener;
}

void rig_progress(const char *task, uint64_t done, uint64_t total) {
    if (!current_listener)
        return;
    latest_report_ns = rig_now_ns();
    current_listener(task, done, total);
}

void rig_inner_progress(const char *task, uint64_t done, uint64_t total) {
    if (current_listener && rig_now_ns() - latest_report_ns > SILENCE_NS)
        current_listener(task, done, total);
}
