#include "vgpu/contents.h"

#include "base/spans.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

/* Past this much, only small copies are kept: writing a whole large model would take minutes. */
#define MAX_STORED_BYTES (4 * RIG_GIB)
#define SMALL_BYTES RIG_MIB

enum { IN_FILE = -1 };

typedef struct {
    rig_extent extent;
    int fill;       /* A byte, or IN_FILE. */
    uint64_t epoch; /* It is known only while this is the current one. */
} piece;

static rig_spans pieces = RIG_SPANS_EMPTY(pieces);
static uint64_t epoch = 1;
static uint64_t stored_bytes;

static int file(void) {
    static int descriptor = -1;
    if (descriptor < 0) {
        char path[PATH_MAX];
        const char *folder = vgpu_machine()->folder;
        snprintf(path, sizeof path, "%s/contents-XXXXXX", folder ? folder : P_tmpdir);
        descriptor = mkostemp(path, O_CLOEXEC);
        unlink(path);
    }
    return descriptor;
}

static piece *first_in(uint64_t start, uint64_t end) {
    return start < end ? (piece *)rig_spans_find(&pieces, start, end) : NULL;
}

#define EACH_PIECE(each, offset, bytes)                                                            \
    for (piece *each = first_in(offset, (offset) + (bytes));                                       \
         each && each->extent.start < (offset) + (bytes); each = (piece *)each->extent.next)

static void add(uint64_t start, uint64_t end, int fill, uint64_t its_epoch) {
    piece *added = vgpu_allocate(sizeof *added);
    *added = (piece){{start, end}, fill, its_epoch};
    VGPU_REQUIRE_MEMORY(rig_spans_insert(&pieces, &added->extent));
}

static void cut_at(uint64_t offset) {
    piece *upper = first_in(offset, offset + 1);
    if (!upper || upper->extent.start == offset)
        return;
    uint64_t start = upper->extent.start;
    upper->extent.start = offset;
    add(start, offset, upper->fill, upper->epoch);
}

/* Leaves no piece partly inside the stretch. */
static void cut_out(uint64_t offset, uint64_t bytes) {
    cut_at(offset);
    cut_at(offset + bytes);
}

static rig_extent overlap(const piece *each, uint64_t offset, uint64_t bytes) {
    return (rig_extent){MAX(each->extent.start, offset), MIN(each->extent.end, offset + bytes)};
}

unsigned vgpu_contents_state(uint64_t offset, uint64_t bytes) {
    unsigned state = 0;
    uint64_t held_bytes = 0;
    EACH_PIECE(each, offset, bytes) {
        rig_extent shared = overlap(each, offset, bytes);
        held_bytes += shared.end - shared.start;
        state |= each->epoch == epoch ? VGPU_HOLDS_KNOWN : VGPU_HOLDS_GUESS;
    }
    return state | (held_bytes < bytes ? VGPU_HOLDS_NOTHING : 0);
}

int vgpu_contents_fill_byte(uint64_t offset, uint64_t bytes) {
    if (vgpu_contents_state(offset, bytes) != VGPU_HOLDS_KNOWN)
        return -1;
    int fill = first_in(offset, offset + bytes)->fill;
    EACH_PIECE(each, offset, bytes) {
        if (each->fill != fill)
            return -1;
    }
    return fill;
}

static bool transfer(bool writes, uint64_t offset, uint64_t bytes, char *data) {
    for (ssize_t done; bytes; bytes -= (uint64_t)done, offset += (uint64_t)done, data += done) {
        done = writes ? pwrite(file(), data, bytes, (off_t)offset)
                      : pread(file(), data, bytes, (off_t)offset);
        if (done <= 0)
            return false;
    }
    return true;
}

void vgpu_contents_load(uint64_t offset, uint64_t bytes, void *data) {
    EACH_PIECE(each, offset, bytes) {
        rig_extent shared = overlap(each, offset, bytes);
        char *part = (char *)data + (shared.start - offset);
        if (each->fill != IN_FILE)
            memset(part, each->fill, shared.end - shared.start);
        else if (!transfer(false, shared.start, shared.end - shared.start, part))
            vgpu_abort("cannot read back what was copied to the device: %m");
    }
}

void vgpu_contents_forget(uint64_t offset, uint64_t bytes) {
    if (!first_in(offset, offset + bytes))
        return;
    cut_out(offset, bytes);
    for (piece *each; (each = first_in(offset, offset + bytes)); free(each)) {
        uint64_t length = each->extent.end - each->extent.start;
        stored_bytes -= each->fill == IN_FILE ? length : 0;
        if (each->fill == IN_FILE && length > SMALL_BYTES)
            fallocate(file(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)each->extent.start,
                      (off_t)length);
        rig_spans_remove(&pieces, &each->extent);
    }
}

static bool has_room(uint64_t bytes) {
    return bytes <= SMALL_BYTES || stored_bytes + bytes <= MAX_STORED_BYTES;
}

static void store(uint64_t offset, uint64_t bytes, const void *data, uint64_t its_epoch) {
    if (!bytes || !has_room(bytes) || !transfer(true, offset, bytes, (char *)data))
        return;
    stored_bytes += bytes;
    add(offset, offset + bytes, IN_FILE, its_epoch);
}

void vgpu_contents_store(uint64_t offset, uint64_t bytes, const void *data) {
    vgpu_contents_forget(offset, bytes);
    store(offset, bytes, data, epoch);
}

void vgpu_contents_fill(uint64_t offset, uint64_t bytes, unsigned char byte) {
    vgpu_contents_forget(offset, bytes);
    if (bytes)
        add(offset, offset + bytes, byte, epoch);
}

static void copy_piece(const piece *source, rig_extent part, uint64_t to) {
    static char buffer[SMALL_BYTES];
    uint64_t bytes = part.end - part.start;
    if (source->fill != IN_FILE) {
        add(to, to + bytes, source->fill, source->epoch);
        return;
    }
    if (!has_room(bytes))
        return;
    for (uint64_t done = 0; done < bytes; done += sizeof buffer) {
        uint64_t length = MIN(bytes - done, sizeof buffer);
        vgpu_contents_load(part.start + done, length, buffer);
        store(to + done, length, buffer, source->epoch);
    }
}

void vgpu_contents_copy(uint64_t offset, uint64_t bytes, uint64_t from) {
    if (offset == from)
        return;
    vgpu_contents_forget(offset, bytes);
    if (offset < from + bytes && from < offset + bytes)
        return; /* CUDA leaves the result of such a copy undefined. */
    EACH_PIECE(each, from, bytes) {
        rig_extent shared = overlap(each, from, bytes);
        copy_piece(each, shared, offset + (shared.start - from));
    }
}

void vgpu_contents_doubt(uint64_t offset, uint64_t bytes) {
    if (!(vgpu_contents_state(offset, bytes) & VGPU_HOLDS_KNOWN))
        return;
    cut_out(offset, bytes);
    EACH_PIECE(each, offset, bytes) {
        each->epoch = 0;
    }
}

void vgpu_contents_doubt_all(void) {
    epoch++;
}
