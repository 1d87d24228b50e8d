/* A first-fit allocator over regions, built once for each bug below and once with none. The build
 * sets BUG. It has no walk, so that the checker must find each bug from its effects. */
#include <allocrig/allocator.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum {
    NONE,
    SPLIT_OFF_BY_ONE,
    LOST_MERGE,
    LOST_MERGE_UNPROMISED, /* The same, where no flush promises to return everything. */
    MERGE_ACROSS_REGIONS,
    MISALIGNED,
    SIZE_IN_32_BITS,
    ZERO_REFUSED,
    EARLY_REUSE,
    SHARED_BETWEEN_STREAMS,
    LOST_FENCE,
    STALE_FIGURE,
    LIMIT_IGNORED,
    HEADER_IN_BLOCK,
    RACE,
    CRASH,
    EXIT,
    HANG,
    DEADLOCK,
};

#define PLANTED(bug) (UINT64_C(1) << BUG >> (bug) == 1)

#define GRAIN_BYTES UINT64_C(512)
#define REGION_BYTES (2 * RIG_MIB)

typedef enum { FREE, USED, WAITING } chunk_state;

/* The chunks of a region are adjacent in the list. */
typedef struct chunk {
    struct chunk *previous, *next;
    uint64_t address, bytes;
    uint64_t region_bytes; /* Of the first chunk of a region; else 0. */
    chunk_state state;
    rig_stream stream, other_stream;
    rig_fence *fence;
} chunk;

struct rig_allocator {
    rig_target *target;
    pthread_mutex_t lock;
    chunk ring; /* Always USED, so that nothing merges with it. */
    uint64_t limit_bytes, reserved_bytes, free_bytes;
};

static rig_status create(const rig_allocator_setup *setup, rig_allocator **allocator,
                         rig_message *why) {
    (void)why;
    rig_allocator *self = *allocator = malloc(sizeof *self);
    if (!self)
        return RIG_NO_HOST_MEMORY;
    *self = (rig_allocator){setup->target,
                            PTHREAD_MUTEX_INITIALIZER,
                            {&self->ring, &self->ring, .state = USED},
                            setup->limit_bytes};
    return RIG_OK;
}

static chunk *add_after(chunk *previous, chunk fields) {
    chunk *added = malloc(sizeof *added);
    if (!added)
        abort();
    *added = fields;
    added->previous = previous;
    added->next = previous->next;
    added->next->previous = previous->next = added;
    return added;
}

static void discard(chunk *gone) {
    gone->previous->next = gone->next;
    gone->next->previous = gone->previous;
    free(gone);
}

static void destroy(rig_allocator *self) {
    for (chunk *at = self->ring.next, *next; at != &self->ring; at = next) {
        next = at->next;
        self->target->destroy_fence(self->target, at->fence);
        if (at->region_bytes)
            self->target->release(self->target, at->address, at->region_bytes);
        free(at);
    }
    free(self);
}

static bool merge_with_next(chunk *low) {
    chunk *high = low->next;
    bool joined = PLANTED(MERGE_ACROSS_REGIONS)
                      ? low->address + low->bytes == high->address && low->stream == high->stream
                      : high->region_bytes == 0;
    if (low->state != FREE || high->state != FREE || !joined)
        return false;
    low->bytes += high->bytes;
    discard(high);
    return true;
}

/* Returns the free chunk that this one is now part of. */
static chunk *reclaim(rig_allocator *self, chunk *freed) {
    freed->state = FREE;
    self->free_bytes += freed->bytes;
    chunk *previous = freed->previous;
    if (merge_with_next(freed) && (PLANTED(LOST_MERGE) || PLANTED(LOST_MERGE_UNPROMISED)))
        return freed;
    return merge_with_next(previous) ? previous : freed;
}

static chunk *reclaim_if_done(rig_allocator *self, chunk *at) {
    if (at->state != WAITING || !self->target->fence_passed(self->target, at->fence))
        return at;
    if (!PLANTED(LOST_FENCE))
        self->target->destroy_fence(self->target, at->fence);
    at->fence = NULL;
    return reclaim(self, at);
}

static void release_idle(rig_allocator *self) {
    self->target->synchronize(self->target);
    for (chunk *at = self->ring.next; at != &self->ring; at = at->next)
        at = reclaim_if_done(self, at);
    for (chunk *at = self->ring.next, *next; at != &self->ring; at = next) {
        next = at->next;
        if (at->state != FREE || at->bytes != at->region_bytes)
            continue;
        self->target->release(self->target, at->address, at->bytes);
        self->reserved_bytes -= at->bytes;
        self->free_bytes -= PLANTED(STALE_FIGURE) ? 0 : at->bytes;
        discard(at);
    }
}

static chunk *grow(rig_allocator *self, uint64_t bytes, rig_stream stream) {
    uint64_t region_bytes = rig_round_up(bytes, REGION_BYTES);
    uint64_t address = 0;
    if (self->reserved_bytes + (PLANTED(LIMIT_IGNORED) ? 0 : region_bytes) > self->limit_bytes ||
        self->target->acquire(self->target, region_bytes, &address) != RIG_OK)
        return NULL;
    self->reserved_bytes += region_bytes;
    self->free_bytes += region_bytes;
    return add_after(self->ring.previous, (chunk){.address = address,
                                                  .bytes = region_bytes,
                                                  .region_bytes = region_bytes,
                                                  .stream = stream});
}

static chunk *find(rig_allocator *self, uint64_t bytes, rig_stream stream) {
    for (chunk *at = self->ring.next; at != &self->ring; at = at->next) {
        at = reclaim_if_done(self, at);
        if (at->state == FREE && at->bytes >= bytes &&
            (at->stream == stream || PLANTED(SHARED_BETWEEN_STREAMS)))
            return at;
    }
    chunk *fresh = grow(self, bytes, stream);
    for (int tries = 0; !fresh && tries < 1; tries += !PLANTED(HANG)) {
        release_idle(self);
        fresh = grow(self, bytes, stream);
    }
    if (!fresh && PLANTED(EXIT))
        exit(EXIT_SUCCESS);
    return fresh;
}

static uint64_t block_bytes(uint64_t bytes) {
    if (PLANTED(SIZE_IN_32_BITS))
        bytes = (uint32_t)bytes;
    return rig_round_up(bytes ? bytes : 1, PLANTED(MISALIGNED) && bytes < 256 ? 256 : GRAIN_BYTES);
}

static rig_status allocate(rig_allocator *self, uint64_t requested_bytes, const rig_origin *origin,
                           rig_block *block) {
    *block = (rig_block){0};
    if (requested_bytes == 0)
        return PLANTED(ZERO_REFUSED) ? RIG_OUT_OF_MEMORY : RIG_OK;
    uint64_t bytes = block_bytes(requested_bytes);
    pthread_mutex_lock(&self->lock);
    chunk *fit = find(self, bytes, origin->stream);
    if (!fit && PLANTED(DEADLOCK))
        return RIG_OUT_OF_MEMORY;
    if (fit && fit->bytes > bytes) {
        uint64_t rest_bytes = fit->bytes - bytes;
        uint64_t slip = PLANTED(SPLIT_OFF_BY_ONE) && rest_bytes < bytes ? GRAIN_BYTES : 0;
        add_after(fit, (chunk){.address = fit->address + bytes - slip,
                               .bytes = rest_bytes,
                               .stream = fit->stream});
    }
    if (fit) {
        fit->bytes = bytes;
        fit->state = USED;
        fit->other_stream = origin->stream;
        self->free_bytes -= bytes;
        *block = (rig_block){fit->address, bytes, fit};
    }
    pthread_mutex_unlock(&self->lock);
    return fit ? RIG_OK : RIG_OUT_OF_MEMORY;
}

static void free_block(rig_allocator *self, const rig_block *block, const rig_origin *origin) {
    (void)origin;
    chunk *freed = block->handle;
    if (!PLANTED(CRASH) && block->bytes == 0)
        return;
    if (!PLANTED(RACE))
        pthread_mutex_lock(&self->lock);
    if (PLANTED(HEADER_IN_BLOCK) && freed->region_bytes == 0)
        memset((char *)freed->address - sizeof(uint64_t), 0, sizeof(uint64_t));
    if (freed->other_stream != freed->stream && !PLANTED(EARLY_REUSE)) {
        freed->state = WAITING;
        freed->fence = self->target->record_fence(self->target, freed->other_stream);
    } else {
        reclaim(self, freed);
    }
    if (!PLANTED(RACE))
        pthread_mutex_unlock(&self->lock);
}

static rig_status use_on_stream(rig_allocator *self, const rig_block *block, rig_stream stream) {
    (void)self;
    if (block->handle)
        ((chunk *)block->handle)->other_stream = stream;
    return RIG_OK;
}

static void flush(rig_allocator *self) {
    pthread_mutex_lock(&self->lock);
    release_idle(self);
    pthread_mutex_unlock(&self->lock);
}

static void measure(rig_allocator *self, rig_allocator_figures *figures) {
    figures->free_bytes = self->free_bytes;
}

static const rig_allocator_table table = {
    RIG_ALLOCATOR_HEADER,
    .name = "regions",
    .summary = "first fit, with a planted bug",
    .flags = RIG_THREAD_SAFE | RIG_APPLIES_LIMIT |
             (PLANTED(LOST_MERGE_UNPROMISED) ? 0 : RIG_FLUSH_RETURNS_ALL) |
             (PLANTED(HEADER_IN_BLOCK) ? RIG_NEEDS_HOST_MEMORY : 0),
    .alignment_bytes = GRAIN_BYTES,
    .create = create,
    .destroy = destroy,
    .allocate = allocate,
    .free = free_block,
    .use_on_stream = use_on_stream,
    .flush = flush,
    .measure = measure,
};

RIG_EXPORT_ALLOCATOR(table)
