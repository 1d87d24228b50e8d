#include "base/gzip.h"

enum { GZIP_WINDOW_BITS = MAX_WBITS + 16 };

void rig_gzip_clear(rig_gzip *gzip) {
    if (gzip->started)
        inflateEnd(&gzip->stream);
}

static bool inflate_some(rig_gzip *gzip, rig_input *outer, GError **error) {
    z_stream *stream = &gzip->stream;
    gzip->started = gzip->started || inflateInit2(stream, GZIP_WINDOW_BITS) == Z_OK;
    if (!gzip->started)
        return rig_no_memory(error);
    stream->next_in = (uint8_t *)outer->at;
    stream->avail_in = (unsigned)MIN(rig_input_available(outer), G_MAXUINT);
    int result = inflate(stream, Z_NO_FLUSH);
    outer->at = stream->next_in;
    gzip->between_members = result == Z_STREAM_END;
    if (result == Z_STREAM_END)
        result = inflateReset(stream);
    if (result == Z_MEM_ERROR)
        return rig_no_memory(error);
    return result == Z_OK || rig_bad_input(error, "the gzip data is %s",
                                           result == Z_BUF_ERROR ? "truncated" : "corrupt");
}

ssize_t rig_gzip_decode(rig_input *outer, void *state, uint8_t *buffer, size_t capacity,
                        GError **error) {
    rig_gzip *gzip = state;
    gzip->stream.next_out = buffer;
    gzip->stream.avail_out = (unsigned)capacity;
    while (gzip->stream.avail_out) {
        if (!rig_input_fill(outer, 2, error))
            return -1;
        /* As for gunzip, members may follow one another, and padding may follow the last. */
        if (gzip->between_members && !rig_is_gzip(outer->at, rig_input_available(outer)))
            break;
        if (!inflate_some(gzip, outer, error))
            return -1;
    }
    return gzip->stream.next_out - buffer;
}
