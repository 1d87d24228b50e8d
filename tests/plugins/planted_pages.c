/* An allocator that gives each block a range and a page of its own, and keeps the last freed page
 * for the next request of its size. It is built once for each bug below and once with none. */
#include <allocrig/allocator.h>
#include <stdlib.h>

enum { NONE, LEAK_ON_FAILURE, EARLY_UNMAP, SPARE_GIVEN_TWICE, DESTROYED_WHILE_MAPPED, FALSE_WALK };

#define PLANTED(bug) (UINT64_C(1) << BUG >> (bug) == 1)

typedef struct mapping {
    struct mapping *next, **link;
    uint64_t address, bytes;
    rig_page *page;
    rig_stream stream;
} mapping;

struct rig_allocator {
    rig_target *target;
    mapping *live;
    rig_page *spare;
    uint64_t spare_bytes;
};

static rig_status create(const rig_allocator_setup *setup, rig_allocator **allocator,
                         rig_message *why) {
    (void)why;
    *allocator = calloc(1, sizeof **allocator);
    if (!*allocator)
        return RIG_NO_HOST_MEMORY;
    (*allocator)->target = setup->target;
    return RIG_OK;
}

static void flush(rig_allocator *self) {
    if (self->spare)
        self->target->destroy_page(self->target, self->spare);
    self->spare = NULL;
}

static rig_status take_page(rig_allocator *self, uint64_t bytes, rig_page **page) {
    if (!self->spare || self->spare_bytes != bytes) {
        if (!PLANTED(SPARE_GIVEN_TWICE))
            flush(self);
        return self->target->create_page(self->target, bytes, page);
    }
    *page = self->spare;
    if (!PLANTED(SPARE_GIVEN_TWICE))
        self->spare = NULL;
    return RIG_OK;
}

static rig_status back(rig_allocator *self, mapping *fresh) {
    rig_target *target = self->target;
    rig_status status = take_page(self, fresh->bytes, &fresh->page);
    if (status != RIG_OK)
        return status;
    status = target->map(target, fresh->address, fresh->page);
    if (status != RIG_OK && !PLANTED(LEAK_ON_FAILURE))
        target->destroy_page(target, fresh->page);
    return status;
}

static rig_status allocate(rig_allocator *self, uint64_t bytes, const rig_origin *origin,
                           rig_block *block) {
    rig_target *target = self->target;
    *block = (rig_block){0};
    if (bytes == 0)
        return RIG_OK;
    mapping fresh = {self->live, &self->live, .bytes = rig_round_up(bytes, target->page_bytes),
                     .stream = origin->stream};
    rig_status status = target->reserve_range(target, fresh.bytes, &fresh.address);
    if (status == RIG_OK && (status = back(self, &fresh)) != RIG_OK)
        target->drop_range(target, fresh.address, fresh.bytes);
    if (status != RIG_OK)
        return status;
    self->live = malloc(sizeof fresh);
    if (!self->live)
        abort();
    *self->live = fresh;
    if (fresh.next)
        fresh.next->link = &self->live->next;
    *block = (rig_block){fresh.address, fresh.bytes, self->live};
    return RIG_OK;
}

static void free_mapping(rig_allocator *self, mapping *freed) {
    rig_target *target = self->target;
    if (PLANTED(EARLY_UNMAP)) {
        rig_fence *fence = target->record_fence(target, 0);
        target->wait_fence(target, fence);
        target->destroy_fence(target, fence);
    } else {
        target->synchronize(target);
    }
    if (PLANTED(DESTROYED_WHILE_MAPPED) && self->spare)
        target->destroy_page(target, freed->page);
    target->unmap(target, freed->address, freed->page);
    target->drop_range(target, freed->address, freed->bytes);
    if (!self->spare) {
        self->spare = freed->page;
        self->spare_bytes = freed->bytes;
    } else if (self->spare != freed->page) {
        target->destroy_page(target, freed->page);
    }
    *freed->link = freed->next;
    if (freed->next)
        freed->next->link = freed->link;
    free(freed);
}

static void free_block(rig_allocator *self, const rig_block *block, const rig_origin *origin) {
    (void)origin;
    if (block->handle)
        free_mapping(self, block->handle);
}

static void destroy(rig_allocator *self) {
    while (self->live)
        free_mapping(self, self->live);
    flush(self);
    free(self);
}

static void walk(rig_allocator *self, rig_span_visitor *visit, void *context) {
    for (const mapping *at = self->live; at; at = at->next) {
        rig_span_kind kind = PLANTED(FALSE_WALK) && at->stream ? RIG_SPAN_FREE : RIG_SPAN_USED;
        visit(context, &(rig_span){RIG_SPAN_SEGMENT, at->address, at->bytes});
        visit(context, &(rig_span){kind, at->address, at->bytes});
    }
}

static const rig_allocator_table table = {
    RIG_ALLOCATOR_HEADER,
    .name = "pages",
    .summary = "a page for each block, with a planted bug",
    .flags = RIG_FLUSH_RETURNS_ALL,
    .alignment_bytes = 512,
    .create = create,
    .destroy = destroy,
    .allocate = allocate,
    .free = free_block,
    .flush = flush,
    .walk = walk,
};

RIG_EXPORT_ALLOCATOR(table)
