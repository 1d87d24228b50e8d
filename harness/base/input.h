/* A file read from start to end through a window, plain or gzip alike. */
#ifndef ALLOCRIG_BASE_INPUT_H
#define ALLOCRIG_BASE_INPUT_H

#include "base/error.h"

/* The bytes from `at` to `end` are there to be read. A reader consumes them by moving `at`. */
typedef struct {
    const uint8_t *at, *end;
    struct rig_input_source *source;
} rig_input;

bool rig_input_open(rig_input *input, const char *path, GError **error);
/* Reads bytes that are already in memory, and must stay there. */
void rig_input_wrap(rig_input *input, const void *data, size_t length);
void rig_input_close(rig_input *input);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(rig_input, rig_input_close)

/* Reads on until the window holds `wanted` bytes or the file ends; the caller sees which. Fails on
 * a read error or a damaged gzip stream. The window may move. */
bool rig_input_fill(rig_input *input, size_t wanted, GError **error);

static inline size_t rig_input_available(const rig_input *input) {
    return (size_t)(input->end - input->at);
}

/* The position of `at` in the file, after decompression. */
uint64_t rig_input_offset(const rig_input *input);

#endif
