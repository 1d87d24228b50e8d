#include "base/input.h"

#include "base/array.h"
#include "base/progress.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    READ_BYTES = 256 << 10,
    MAX_LAYERS = 8,
    /* What a file may become, unpacked or in memory: a fixed amount, and more for each byte. gzip
     * cannot pass 1,032 times. Real snapshots need at most 3 times their unpacked size. */
    FREE_BYTES = 256 << 20,
    UNPACKED_PER_STORED = 4096,
    MEMORY_PER_STORED = 128,
    FREE_MEMORY_BYTES = 16 << 20,
    MEMORY_PER_UNPACKED = 32,
};

typedef struct rig_input_source {
    rig_decoder *decode; /* NULL once it has ended, and for bytes in memory. */
    void *state;
    rig_input *outer;
    unsigned layer;
    uint64_t end_offset;
    RIG_ARRAY(uint8_t) buffer;

    struct rig_input_source *file; /* The outermost source, which alone has the rest. */
    int descriptor;                /* -1 if there is none. */
    bool can_seek;
    uint64_t file_bytes;     /* 0 for a pipe. */
    uint64_t unpacked_bytes; /* By all the inputs within it together. */
} rig_input_source;

void rig_input_wrap(rig_input *input, const void *data, size_t length) {
    rig_input_source *source = g_new(rig_input_source, 1);
    *source = (rig_input_source){.end_offset = length, .file = source, .descriptor = -1};
    *input = (rig_input){data, (const uint8_t *)data + length, source};
}

static ssize_t read_file(G_GNUC_UNUSED rig_input *outer, void *state, uint8_t *buffer,
                         size_t capacity, GError **error) {
    const rig_input_source *file = state;
    if (file->file_bytes)
        rig_progress("reading", MIN(file->end_offset, file->file_bytes), file->file_bytes);
    ssize_t got = TEMP_FAILURE_RETRY(read(file->descriptor, buffer, capacity));
    if (got < 0)
        rig_bad_input(error, "cannot read it: %s", g_strerror(errno));
    return got;
}

bool rig_input_open(rig_input *input, const char *path, GError **error) {
    rig_input_wrap(input, "", 0);
    rig_input_source *file = input->source;
    bool standard = g_str_equal(path, "-");
    if (standard && isatty(STDIN_FILENO))
        return rig_bad_input(error, "it is a terminal; pipe a file in, or name one");
    file->descriptor =
        standard ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (file->descriptor < 0 || fstat(file->descriptor, &status) != 0)
        return rig_bad_input(error, "cannot open it: %s", g_strerror(errno));
    file->decode = read_file;
    file->state = file;
    file->can_seek = S_ISREG(status.st_mode) && lseek(file->descriptor, 0, SEEK_CUR) == 0;
    file->file_bytes = S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0;
    return true;
}

bool rig_input_decode(rig_input *input, rig_input *outer, rig_decoder *decode, void *state,
                      GError **error) {
    rig_input_wrap(input, "", 0);
    *input->source = (rig_input_source){
        decode,          state, outer, outer->source->layer + 1, .file = outer->source->file,
        .descriptor = -1};
    return input->source->layer <= MAX_LAYERS ||
           rig_bad_input(error, "it is packed more than %d times over", MAX_LAYERS);
}

void rig_input_close(rig_input *input) {
    if (input->source) {
        if (input->source->descriptor >= 0)
            close(input->source->descriptor);
        rig_array_clear(&input->source->buffer);
        g_free(input->source);
    }
    *input = (rig_input){0};
}

static uint64_t stored_bytes(const rig_input_source *source) {
    return MAX(source->file->file_bytes, source->file->end_offset);
}

static bool count_unpacked(const rig_input_source *source, size_t bytes, GError **error) {
    source->file->unpacked_bytes += source->outer ? bytes : 0;
    return source->file->unpacked_bytes <=
               FREE_BYTES + UNPACKED_PER_STORED * stored_bytes(source) ||
           rig_bad_input(error,
                         "it unpacks to more than %d times its size, which is the limit; if it is "
                         "genuine, unpack it first",
                         UNPACKED_PER_STORED);
}

bool rig_input_fill(rig_input *input, size_t wanted, GError **error) {
    rig_input_source *source = input->source;
    size_t kept = rig_input_available(input);
    if (kept >= wanted || !source->decode)
        return true;
    if (kept && input->at != source->buffer.items)
        memmove(source->buffer.items, input->at, kept);
    source->buffer.count = kept;

    /* The buffer grows only as bytes arrive, so a length that a file lies about costs nothing. */
    while (source->decode && source->buffer.count < wanted) {
        if (!rig_array_reserve(&source->buffer, READ_BYTES))
            return rig_no_memory(error);
        uint8_t *end = source->buffer.items + source->buffer.count;
        ssize_t got = source->decode(source->outer, source->state, end, READ_BYTES, error);
        size_t added = (size_t)MAX(got, 0);
        source->buffer.count += added;
        source->end_offset += added;
        source->decode = got == 0 ? NULL : source->decode;
        input->at = source->buffer.items;
        input->end = end + added;
        if (got < 0 || !count_unpacked(source, added, error))
            return false;
    }
    return true;
}

bool rig_input_skip_rest(rig_input *input, GError **error) {
    do {
        input->at = input->end;
        if (!rig_input_fill(input, 1, error))
            return false;
    } while (rig_input_available(input));
    return true;
}

uint64_t rig_input_offset(const rig_input *input) {
    return input->source->end_offset - rig_input_available(input);
}

bool rig_input_can_seek(const rig_input *input) {
    return input->source->can_seek;
}

int64_t rig_input_seek(rig_input *input, int64_t offset, int whence) {
    rig_input_source *file = input->source;
    off_t unread = whence == SEEK_CUR ? (off_t)rig_input_available(input) : 0;
    off_t reached = lseek(file->descriptor, offset - unread, whence);
    if (reached >= 0) {
        input->at = input->end;
        file->end_offset = (uint64_t)reached;
        file->decode = read_file;
    }
    return reached;
}

bool rig_input_allows(const rig_input *input, uint64_t bytes, GError **error) {
    uint64_t unpacked = FREE_MEMORY_BYTES + MEMORY_PER_UNPACKED * input->source->end_offset;
    uint64_t stored = FREE_BYTES + MEMORY_PER_STORED * stored_bytes(input->source);
    return bytes <= MIN(unpacked, stored) ||
           rig_bad_input(error,
                         "it would take more than %s of memory, which is the limit for a file of "
                         "its size%s",
                         rig_size_text(MIN(unpacked, stored)).text,
                         stored < unpacked && input->source->outer
                             ? "; if it is genuine, unpack it first"
                             : "");
}
