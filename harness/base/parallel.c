#include "base/parallel.h"

#include "base/progress.h"

#include <stdatomic.h>

typedef struct {
    const char *task;
    size_t count;
    rig_piece_of_work *work;
    void *context;
    atomic_size_t next;
    _Atomic(GError *) first_error;
} crew;

static void *work_until_done(void *argument) {
    crew *shared = argument;
    for (size_t index; !shared->first_error && (index = shared->next++) < shared->count;) {
        rig_progress(shared->task, index, shared->count);
        GError *error = NULL;
        GError *none = NULL;
        if (!shared->work(shared->context, index, &error) &&
            !atomic_compare_exchange_strong(&shared->first_error, &none, error))
            g_error_free(error);
    }
    return NULL;
}

bool rig_parallel_for(const char *task, size_t count, rig_piece_of_work *work, void *context,
                      GError **error) {
    crew shared = {task, count, work, context};
    g_autoptr(GPtrArray) threads = g_ptr_array_new();
    for (size_t cores = g_get_num_processors(), i = 1; i < MIN(cores, count); i++) {
        GThread *thread = g_thread_try_new(task, work_until_done, &shared, NULL);
        if (thread)
            g_ptr_array_add(threads, thread);
    }
    work_until_done(&shared);
    for (unsigned i = 0; i < threads->len; i++)
        g_thread_join(threads->pdata[i]);
    bool done = !shared.first_error;
    if (!done)
        g_propagate_error(error, shared.first_error);
    return done;
}
