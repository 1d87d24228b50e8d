#include "base/progress.h"

static _Thread_local rig_progress_listener *current_listener;

void rig_progress_listen(rig_progress_listener *listener) {
    current_listener = listener;
}

void rig_progress(const char *task, uint64_t done, uint64_t total) {
    if (current_listener)
        current_listener(task, done, total);
}
