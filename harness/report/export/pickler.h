/* Writes a pickle of plain data, with only the opcodes that PyTorch's web viewer reads. */
#ifndef ALLOCRIG_REPORT_EXPORT_PICKLER_H
#define ALLOCRIG_REPORT_EXPORT_PICKLER_H

#include "trace/stacks.h"

#include <stdio.h>

/* All zeroes, with `stream` set, is ready to use. */
typedef struct {
    FILE *stream;
    bool remembers; /* It stores words, frames and stacks in the memo, and fetches them again. */
    uint32_t memo_count;
    rig_map words, frames, stacks;
} rig_pickler;

#define RIG_PICKLE_START "\x80\x02"
#define RIG_PICKLE_STOP "."
#define RIG_PICKLE_OPEN_DICT "}("
#define RIG_PICKLE_CLOSE_DICT "u"
#define RIG_PICKLE_OPEN_LIST "]("
#define RIG_PICKLE_CLOSE_LIST "e"

void rig_pickle_code(rig_pickler *pickler, const char *opcodes);
void rig_pickle_text(rig_pickler *pickler, const char *text);
/* For a string literal, which is remembered by its address. */
void rig_pickle_word(rig_pickler *pickler, const char *word);
void rig_pickle_number(rig_pickler *pickler, uint64_t number);

/* These write a key and its value. */
void rig_pickle_number_item(rig_pickler *pickler, const char *key, uint64_t number);
void rig_pickle_word_item(rig_pickler *pickler, const char *key, const char *word);
void rig_pickle_flag_item(rig_pickler *pickler, const char *key, bool flag);
void rig_pickle_pair_item(rig_pickler *pickler, const char *key, const uint64_t *pair);
void rig_pickle_frames_item(rig_pickler *pickler, const rig_stacks *stacks, uint32_t stack);
void rig_pickle_lone_frame_item(rig_pickler *pickler, rig_frame frame);

/* Call it before the stacks come from another table, and at the end. */
void rig_pickler_forget(rig_pickler *pickler);

#endif
