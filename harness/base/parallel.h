/* Spreads independent pieces of work over all cores. */
#ifndef ALLOCRIG_BASE_PARALLEL_H
#define ALLOCRIG_BASE_PARALLEL_H

#include "base/error.h"

typedef bool rig_piece_of_work(void *context, size_t index, GError **error);

/* Does `work` for each index below `count`, in no fixed order, and reports progress as `task`.
 * After a failure it starts no more, and gives the first error. */
bool rig_parallel_for(const char *task, size_t count, rig_piece_of_work *work, void *context,
                      GError **error);

#endif
