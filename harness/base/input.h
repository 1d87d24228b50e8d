/* Bytes read from start to end through a window: a file, or what is unpacked from another input. */
#ifndef ALLOCRIG_BASE_INPUT_H
#define ALLOCRIG_BASE_INPUT_H

#include "base/error.h"

#include <sys/types.h>

/* As much of an input's start as it takes to tell what it is. */
enum { RIG_HEAD_BYTES = 64 << 10 };

/* The bytes from `at` to `end` are there to be read. A reader consumes them by moving `at`. */
typedef struct {
    const uint8_t *at, *end;
    struct rig_input_source *source;
} rig_input;

/* What messages call a path. */
static inline const char *rig_input_name(const char *path) {
    return g_str_equal(path, "-") ? "standard input" : path;
}

/* Reads the file as it is stored; base/unpack.h looks inside. "-" is standard input. */
bool rig_input_open(rig_input *input, const char *path, GError **error);
/* Reads bytes that are already in memory, and must stay there. */
void rig_input_wrap(rig_input *input, const void *data, size_t length);
void rig_input_close(rig_input *input);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(rig_input, rig_input_close)

/* Makes up to `capacity` bytes from those of `outer`. Returns how many: 0 at the end, and -1 on
 * failure. */
typedef ssize_t rig_decoder(rig_input *outer, void *state, uint8_t *buffer, size_t capacity,
                            GError **error);

/* Reads what `decode` makes. `outer` and `state` must outlive the input. Fails if there are too
 * many inputs within one another. */
bool rig_input_decode(rig_input *input, rig_input *outer, rig_decoder *decode, void *state,
                      GError **error);

/* Reads on until the window holds `wanted` bytes or the input ends; the caller sees which. Fails on
 * a read error, on damaged packing, and on a file that unpacks out of all proportion to its size.
 * The window may move. */
bool rig_input_fill(rig_input *input, size_t wanted, GError **error);

static inline size_t rig_input_available(const rig_input *input) {
    return (size_t)(input->end - input->at);
}

/* Reads to the end, which is where packing has its checksum. */
bool rig_input_skip_rest(rig_input *input, GError **error);

/* The position of `at`. */
uint64_t rig_input_offset(const rig_input *input);

/* Only a regular file, as it is stored, can seek. rig_input_seek works as lseek does. */
bool rig_input_can_seek(const rig_input *input);
int64_t rig_input_seek(rig_input *input, int64_t offset, int whence);

/* Fails if `bytes` of memory are more than what has been read of this input can honestly need. A
 * reader asks where its format lets a few bytes stand for many objects. */
bool rig_input_allows(const rig_input *input, uint64_t bytes, GError **error);

#endif
