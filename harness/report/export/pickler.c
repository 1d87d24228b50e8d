#include "report/export/pickler.h"

static void put_bytes(rig_pickler *pickler, char opcode, uint64_t number, size_t length) {
    uint64_t little_endian = GUINT64_TO_LE(number);
    putc_unlocked(opcode, pickler->stream);
    fwrite_unlocked(&little_endian, 1, length, pickler->stream);
}

void rig_pickle_code(rig_pickler *pickler, const char *opcodes) {
    fputs_unlocked(opcodes, pickler->stream);
}

static bool fetch(rig_pickler *pickler, const rig_map *known, uint64_t key) {
    uint32_t index = rig_map_get(known, key);
    if (index != RIG_ABSENT)
        put_bytes(pickler, index < 256 ? 'h' : 'j', index, index < 256 ? 1 : 4);
    return index != RIG_ABSENT;
}

/* With no memory to note it in, the object is simply written again next time. */
static void remember(rig_pickler *pickler, rig_map *known, uint64_t key) {
    if (pickler->remembers && rig_map_put(known, key, pickler->memo_count))
        put_bytes(pickler, 'r', pickler->memo_count++, 4);
}

void rig_pickle_text(rig_pickler *pickler, const char *text) {
    put_bytes(pickler, 'X', strlen(text), 4);
    fputs_unlocked(text, pickler->stream);
}

void rig_pickle_word(rig_pickler *pickler, const char *word) {
    if (fetch(pickler, &pickler->words, (uintptr_t)word))
        return;
    rig_pickle_text(pickler, word);
    remember(pickler, &pickler->words, (uintptr_t)word);
}

void rig_pickle_number(rig_pickler *pickler, uint64_t number) {
    if (number <= INT32_MAX) {
        put_bytes(pickler, number < 256 ? 'K' : 'J', number, number < 256 ? 1 : 4);
        return;
    }
    /* Two's complement, so the top bit needs a byte of zeroes after it. */
    size_t length = g_bit_storage(number) / 8 + 1;
    rig_pickle_code(pickler, "\x8a");
    put_bytes(pickler, (char)length, number, MIN(length, 8));
    if (length > 8)
        putc_unlocked(0, pickler->stream);
}

void rig_pickle_number_item(rig_pickler *pickler, const char *key, uint64_t number) {
    rig_pickle_word(pickler, key);
    rig_pickle_number(pickler, number);
}

void rig_pickle_word_item(rig_pickler *pickler, const char *key, const char *word) {
    rig_pickle_word(pickler, key);
    rig_pickle_word(pickler, word);
}

void rig_pickle_flag_item(rig_pickler *pickler, const char *key, bool flag) {
    rig_pickle_word(pickler, key);
    rig_pickle_code(pickler, flag ? "\x88" : "\x89");
}

void rig_pickle_pair_item(rig_pickler *pickler, const char *key, const uint64_t *pair) {
    rig_pickle_number_item(pickler, key, pair[0]);
    rig_pickle_number(pickler, pair[1]);
    rig_pickle_code(pickler, "\x86");
}

static void put_frame(rig_pickler *pickler, rig_frame frame) {
    rig_pickle_code(pickler, RIG_PICKLE_OPEN_DICT);
    rig_pickle_word(pickler, "filename");
    rig_pickle_text(pickler, frame.file);
    rig_pickle_word(pickler, "name");
    rig_pickle_text(pickler, frame.function);
    rig_pickle_number_item(pickler, "line", frame.line);
    rig_pickle_code(pickler, RIG_PICKLE_CLOSE_DICT);
}

static void pickle_frame(rig_pickler *pickler, const rig_stacks *stacks, uint32_t number) {
    if (fetch(pickler, &pickler->frames, number))
        return;
    put_frame(pickler, rig_stacks_frame(stacks, number));
    remember(pickler, &pickler->frames, number);
}

void rig_pickle_lone_frame_item(rig_pickler *pickler, rig_frame frame) {
    rig_pickle_word(pickler, "frames");
    rig_pickle_code(pickler, RIG_PICKLE_OPEN_LIST);
    put_frame(pickler, frame);
    rig_pickle_code(pickler, RIG_PICKLE_CLOSE_LIST);
}

void rig_pickle_frames_item(rig_pickler *pickler, const rig_stacks *stacks, uint32_t stack) {
    rig_pickle_word(pickler, "frames");
    if (fetch(pickler, &pickler->stacks, stack))
        return;
    size_t depth = 0;
    const uint32_t *frames = rig_stacks_get(stacks, stack, &depth);
    rig_pickle_code(pickler, RIG_PICKLE_OPEN_LIST);
    for (size_t i = 0; i < depth; i++)
        pickle_frame(pickler, stacks, frames[i]);
    rig_pickle_code(pickler, RIG_PICKLE_CLOSE_LIST);
    remember(pickler, &pickler->stacks, stack);
}

void rig_pickler_forget(rig_pickler *pickler) {
    rig_map_clear(&pickler->words);
    rig_map_clear(&pickler->frames);
    rig_map_clear(&pickler->stacks);
}
