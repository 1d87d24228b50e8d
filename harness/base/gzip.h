/* Decodes gzip with zlib. libarchive's own filter does not check the checksum. */
#ifndef ALLOCRIG_BASE_GZIP_H
#define ALLOCRIG_BASE_GZIP_H

#include "base/input.h"

#include <zlib.h>

/* All zeroes is the start. */
typedef struct {
    z_stream stream;
    bool started, between_members;
} rig_gzip;

void rig_gzip_clear(rig_gzip *gzip);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(rig_gzip, rig_gzip_clear)

static inline bool rig_is_gzip(const uint8_t *head, size_t length) {
    return length >= 2 && head[0] == 0x1f && head[1] == 0x8b;
}

/* A rig_decoder, whose state is a rig_gzip. */
ssize_t rig_gzip_decode(rig_input *outer, void *state, uint8_t *buffer, size_t capacity,
                        GError **error);

#endif
