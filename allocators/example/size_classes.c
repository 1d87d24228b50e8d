/* size-classes: a whole allocator plugin. docs/plugins.md goes through it.
 * Algorithm. A request is rounded up to a power of two, and gets a region of its own from the
 * target. Freed blocks wait in one list for each size, for the next request on the same stream.
 * Source. Segregated free lists, as in Kingsley's malloc for 4.2BSD.
 * Worst case. It wastes up to half of each block, and one size never serves another. */
#include <allocrig/allocator.h>
#include <stdlib.h>

/* The books stay outside the managed memory, which may be on a GPU, or only imagined. */
typedef struct region {
    uint64_t address, bytes;
    rig_stream stream;
    struct region *next_free, *older;
} region;

struct rig_allocator {
    rig_target *target;
    uint64_t smallest_bytes;
    region *free_lists[64], *newest;
};

static const rig_option options[] = {
    {"smallest", RIG_OPTION_BYTES, "512", "the smallest block", 1, 1 << 30},
    {0},
};

static rig_status create(const rig_allocator_setup *setup, rig_allocator **self, rig_message *why) {
    (void)why;
    *self = calloc(1, sizeof **self);
    if (!*self)
        return RIG_NO_HOST_MEMORY;
    (*self)->target = setup->target;
    (*self)->smallest_bytes = setup->values[0].number;
    return RIG_OK;
}

static void destroy(rig_allocator *self) {
    for (region *each = self->newest, *older; each; each = older) {
        older = each->older;
        self->target->release(self->target, each->address, each->bytes);
        free(each);
    }
    free(self);
}

static rig_status allocate(rig_allocator *self, uint64_t bytes, const rig_origin *origin,
                           rig_block *block) {
    *block = (rig_block){0};
    if (bytes == 0)
        return RIG_OK;
    unsigned size = 0;
    while (UINT64_C(1) << size < bytes || UINT64_C(1) << size < self->smallest_bytes)
        size++;
    region **link = &self->free_lists[size];
    while (*link && (*link)->stream != origin->stream)
        link = &(*link)->next_free;
    region *found = *link;
    if (found) {
        *link = found->next_free;
    } else {
        if (!(found = malloc(sizeof *found)))
            return RIG_NO_HOST_MEMORY;
        *found = (region){0, UINT64_C(1) << size, origin->stream, NULL, self->newest};
        rig_status status = self->target->acquire(self->target, found->bytes, &found->address);
        if (status != RIG_OK) {
            free(found);
            return status;
        }
        self->newest = found;
    }
    *block = (rig_block){found->address, found->bytes, found};
    return RIG_OK;
}

static void free_block(rig_allocator *self, const rig_block *block, const rig_origin *origin) {
    (void)origin;
    region *freed = block->handle;
    if (!freed)
        return;
    region **list = &self->free_lists[__builtin_ctzll(freed->bytes)];
    freed->next_free = *list;
    *list = freed;
}

static const rig_allocator_table table = {
    RIG_ALLOCATOR_HEADER,
    .name = "size-classes",
    .summary = "a free list for each power of two",
    .flags = RIG_KEEPS_SPLITS,
    .alignment_bytes = 512,
    .options = options,
    .create = create,
    .destroy = destroy,
    .allocate = allocate,
    .free = free_block,
};

RIG_EXPORT_ALLOCATOR(table)
