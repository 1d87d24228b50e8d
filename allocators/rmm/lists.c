#include "lists.h"

#include "../parts/slots.h"

#include <stdlib.h>

void rmm_lists_clear(rmm_lists *lists) {
    for (size_t i = 0; i < lists->count; i++)
        free(lists->by_stream[i]);
    free(lists->by_stream);
    *lists = (rmm_lists){0};
}

rig_pool *rmm_lists_open(rmm_lists *lists, rig_stream stream) {
    if (!RIG_SLOTS_REACH(lists->by_stream, lists->count, stream))
        return NULL;
    rig_pool **list = &lists->by_stream[stream];
    if (!*list && (*list = calloc(1, sizeof **list)))
        (*list)->kept = true;
    return *list;
}
