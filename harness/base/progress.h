/* How long work tells the command line how far it has come. */
#ifndef ALLOCRIG_BASE_PROGRESS_H
#define ALLOCRIG_BASE_PROGRESS_H

#include <stdint.h>

typedef void rig_progress_listener(const char *task, uint64_t done, uint64_t total);

/* The listener hears only of work on the thread that set it, so workers stay quiet. */
void rig_progress_listen(rig_progress_listener *listener);

/* Call it every few milliseconds of work at most. */
void rig_progress(const char *task, uint64_t done, uint64_t total);

/* The same for work that may be one of many steps of a task that reports its own progress. It is
 * heard only while that task is silent. */
void rig_inner_progress(const char *task, uint64_t done, uint64_t total);

#endif
