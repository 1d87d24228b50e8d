#include "base/input.h"

#include "base/array.h"
#include "base/progress.h"

#include <errno.h>
#include <sys/stat.h>
#include <zlib.h>

enum { READ_BYTES = 256 << 10, ZLIB_BUFFER_BYTES = 64 << 10 };

typedef struct rig_input_source {
    gzFile file; /* NULL for bytes in memory. */
    uint64_t file_bytes;
    uint64_t end_offset;
    RIG_ARRAY(uint8_t) buffer;
} rig_input_source;

bool rig_input_open(rig_input *input, const char *path, GError **error) {
    *input = (rig_input){0};
    struct stat status;
    gzFile file = stat(path, &status) == 0 ? gzopen(path, "rbe") : NULL;
    if (!file)
        return rig_bad_input(error, "cannot open it: %s", g_strerror(errno));
    gzbuffer(file, ZLIB_BUFFER_BYTES);
    rig_input_wrap(input, "", 0);
    input->source->file = file;
    input->source->file_bytes = (uint64_t)status.st_size;
    return true;
}

void rig_input_wrap(rig_input *input, const void *data, size_t length) {
    *input = (rig_input){data, (const uint8_t *)data + length, g_new0(rig_input_source, 1)};
    input->source->end_offset = length;
}

void rig_input_close(rig_input *input) {
    if (input->source) {
        g_clear_pointer(&input->source->file, gzclose);
        rig_array_clear(&input->source->buffer);
        g_free(input->source);
    }
    *input = (rig_input){0};
}

static bool check_file(gzFile file, GError **error) {
    int code = Z_OK;
    gzerror(file, &code);
    switch (code) {
    case Z_OK:
        return true;
    case Z_MEM_ERROR:
        return rig_no_memory(error);
    case Z_ERRNO:
        return rig_bad_input(error, "cannot read it: %s", g_strerror(errno));
    case Z_BUF_ERROR:
        return rig_bad_input(error, "the gzip data is truncated");
    default:
        return rig_bad_input(error, "the gzip data is corrupt");
    }
}

bool rig_input_fill(rig_input *input, size_t wanted, GError **error) {
    rig_input_source *source = input->source;
    size_t kept = rig_input_available(input);
    if (kept >= wanted || !source->file)
        return true;
    if (kept)
        memmove(source->buffer.items, input->at, kept);
    source->buffer.count = kept;

    /* The buffer grows only as bytes arrive, so a length that a file lies about costs nothing. */
    for (int got = 1; got > 0 && source->buffer.count < wanted;) {
        if (!rig_array_reserve(&source->buffer, READ_BYTES))
            return rig_no_memory(error);
        got = gzread(source->file, source->buffer.items + source->buffer.count, READ_BYTES);
        source->buffer.count += (size_t)MAX(got, 0);
        source->end_offset += (uint64_t)MAX(got, 0);
        input->at = source->buffer.items;
        input->end = input->at + source->buffer.count;
    }
    if (source->file_bytes)
        rig_progress("reading", (uint64_t)gzoffset(source->file), source->file_bytes);
    return check_file(source->file, error);
}

uint64_t rig_input_offset(const rig_input *input) {
    return input->source->end_offset - rig_input_available(input);
}
