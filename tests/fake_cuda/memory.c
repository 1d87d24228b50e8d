/* Allocations, ranges, pages and the pool. Their bytes are kept in host memory once written. */
#include "fake.h"

#include <sys/mman.h>

#define CONTEXT_BYTES (64 * RIG_MIB)
#define POOL_STEP_BYTES (32 * RIG_MIB)

typedef struct {
    rig_cu_context owner;
    uint64_t bytes;
    char *contents;
    unsigned mappings;
} memory;

typedef enum { ALLOCATION, POOL_BLOCK, MAPPING, RANGE } span_kind;

typedef struct {
    uint64_t address, bytes;
    span_kind kind;
    memory *memory;   /* NULL for a range. */
    unsigned readers; /* A bit for each GPU that has access. */
} span;

static GTree *backed, *ranges;
/* Outside what a process can address. Like the real ones, addresses go downwards. */
static uint64_t lowest_address = UINT64_C(1) << 61;

/* A span is equal to any that it overlaps. */
static int by_address(const void *a, const void *b, void *unused) {
    (void)unused;
    const span *x = a;
    const span *y = b;
    return (x->address >= y->address + y->bytes) - (y->address >= x->address + x->bytes);
}

__attribute__((constructor)) static void make_trees(void) {
    backed = g_tree_new_full(by_address, NULL, g_free, NULL);
    ranges = g_tree_new_full(by_address, NULL, g_free, NULL);
}

static span *find(GTree *tree, uint64_t address, uint64_t bytes) {
    return g_tree_lookup(tree, &(span){address, bytes});
}

static void add(GTree *tree, span added) {
    span *copy = g_memdup2(&added, sizeof added);
    g_tree_insert(tree, copy, copy);
}

static uint64_t next_address(uint64_t bytes) {
    return lowest_address -= rig_round_up(bytes, FAKE_PAGE_BYTES);
}

static bool charge(rig_cu_context gpu, uint64_t bytes) {
    bool fits =
        bytes <= RIG_MAX_BYTES && CONTEXT_BYTES + gpu->used_bytes + bytes <= fake_gpu_bytes();
    gpu->used_bytes += fits ? bytes : 0;
    return fits;
}

static memory *new_memory(rig_cu_context owner, uint64_t bytes) {
    memory *made = fake_new_handle(owner, "memory", sizeof *made);
    *made = (memory){owner, bytes};
    return made;
}

static void free_memory(memory *freed) {
    if (freed->contents)
        munmap(freed->contents, freed->bytes);
    fake_free_handle(freed->owner, freed);
}

static uint64_t add_allocation(span_kind kind, uint64_t bytes) {
    uint64_t address = next_address(bytes);
    add(backed,
        (span){address, bytes, kind, new_memory(fake_current(), bytes), 1U << fake_current()->gpu});
    return address;
}

/* Returns its size. */
static uint64_t remove_allocation(span_kind kind, uint64_t address) {
    span *found = find(backed, address, 1);
    REQUIRE(found && found->address == address && found->kind == kind, "this was not allocated");
    REQUIRE(found->memory->owner == fake_current(), "the memory belongs to another context");
    uint64_t bytes = found->bytes;
    free_memory(found->memory);
    g_tree_remove(backed, found);
    return bytes;
}

rig_cu_result cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes) {
    ENTER(NEEDS_CONTEXT);
    *total_bytes = fake_gpu_bytes();
    *free_bytes = *total_bytes - MIN(*total_bytes, CONTEXT_BYTES + fake_current()->used_bytes);
    return RIG_CU_SUCCESS;
}

rig_cu_result cuMemAlloc_v2(rig_cu_address *address, size_t bytes) {
    ENTER(NEEDS_CONTEXT);
    REQUIRE(bytes > 0, "the size must not be 0");
    if (!charge(fake_current(), rig_round_up(bytes, 512)))
        return RIG_CU_OUT_OF_MEMORY;
    *address = add_allocation(ALLOCATION, bytes);
    return RIG_CU_SUCCESS;
}

rig_cu_result cuMemFree_v2(rig_cu_address address) {
    ENTER(NEEDS_CONTEXT);
    fake_current()->used_bytes -= rig_round_up(remove_allocation(ALLOCATION, address), 512);
    fake_current()->synchronizations++;
    return RIG_CU_SUCCESS;
}

/* Returns the host's copy of the bytes from `address` on, and how many of `bytes` it has. */
static char *contents_at(uint64_t address, size_t *bytes) {
    const span *found = find(backed, address, 1);
    REQUIRE(found, "nothing is allocated or mapped at this address");
    REQUIRE(found->readers & 1U << fake_current()->gpu, "this device has no access to the address");
    memory *held = found->memory;
    if (!held->contents)
        held->contents = mmap(NULL, held->bytes, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    REQUIRE(held->contents != MAP_FAILED, "the host has no memory for the contents");
    *bytes = MIN(*bytes, found->address + found->bytes - address);
    return held->contents + (address - found->address);
}

rig_cu_result cuMemcpyHtoD_v2(rig_cu_address to, const void *from, size_t bytes) {
    ENTER(NEEDS_CONTEXT);
    for (size_t done = 0, part; (part = bytes - done); done += part) {
        char *contents = contents_at(to + done, &part);
        memcpy(contents, (const char *)from + done, part);
    }
    return RIG_CU_SUCCESS;
}

rig_cu_result cuMemcpyDtoH_v2(void *to, rig_cu_address from, size_t bytes) {
    ENTER(NEEDS_CONTEXT);
    for (size_t done = 0, part; (part = bytes - done); done += part) {
        const char *contents = contents_at(from + done, &part);
        memcpy((char *)to + done, contents, part);
    }
    return RIG_CU_SUCCESS;
}

static void check_pages(uint64_t address, uint64_t bytes) {
    REQUIRE(bytes > 0 && bytes % FAKE_PAGE_BYTES == 0 && address % FAKE_PAGE_BYTES == 0,
            "sizes and addresses must be multiples of the granularity");
}

static rig_cu_context gpu_at(const rig_cu_location *location) {
    REQUIRE(location->type == RIG_CU_ON_DEVICE, "the location must be a device");
    return fake_gpu(location->gpu);
}

rig_cu_result cuMemGetAllocationGranularity(size_t *bytes, const rig_cu_page_kind *kind,
                                            unsigned option) {
    ENTER(NEEDS_INIT);
    gpu_at(&kind->location);
    REQUIRE(kind->type == RIG_CU_PINNED && option <= 1, "the kind or the option is not valid");
    *bytes = FAKE_PAGE_BYTES;
    return RIG_CU_SUCCESS;
}

rig_cu_result cuMemAddressReserve(rig_cu_address *address, size_t bytes, size_t alignment,
                                  rig_cu_address wish, unsigned long long flags) {
    ENTER(NEEDS_INIT);
    check_pages(wish, bytes);
    REQUIRE(flags == 0 && alignment <= FAKE_PAGE_BYTES, "these flags or alignments are not faked");
    if (bytes > UINT64_C(1) << 47)
        return RIG_CU_OUT_OF_MEMORY;
    *address = next_address(bytes);
    add(ranges, (span){*address, bytes, RANGE});
    return RIG_CU_SUCCESS;
}

rig_cu_result cuMemAddressFree(rig_cu_address address, size_t bytes) {
    ENTER(NEEDS_INIT);
    const span *range = find(ranges, address, 1);
    REQUIRE(range && range->address == address && range->bytes == bytes, "this was not reserved");
    REQUIRE(!find(backed, address, bytes), "the range still has pages mapped");
    g_tree_remove(ranges, range);
    return RIG_CU_SUCCESS;
}

rig_cu_result cuMemCreate(rig_cu_page *page, size_t bytes, const rig_cu_page_kind *kind,
                          unsigned long long flags) {
    ENTER(NEEDS_INIT);
    check_pages(0, bytes);
    REQUIRE(kind->type == RIG_CU_PINNED && flags == 0, "the kind or the flags are not valid");
    if (!charge(gpu_at(&kind->location), bytes))
        return RIG_CU_OUT_OF_MEMORY;
    *page = (uintptr_t)new_memory(gpu_at(&kind->location), bytes);
    return RIG_CU_SUCCESS;
}

rig_cu_result cuMemRelease(rig_cu_page page) {
    ENTER(NEEDS_INIT);
    memory *released = (memory *)page;
    fake_check_handle(released, "memory");
    REQUIRE(released->mappings == 0, "the page is still mapped, so its memory would stay in use");
    released->owner->used_bytes -= released->bytes;
    free_memory(released);
    return RIG_CU_SUCCESS;
}

rig_cu_result cuMemMap(rig_cu_address address, size_t bytes, size_t offset, rig_cu_page page,
                       unsigned long long flags) {
    ENTER(NEEDS_INIT);
    memory *mapped = (memory *)page;
    fake_check_handle(mapped, "memory");
    check_pages(address, bytes);
    REQUIRE(offset == 0 && bytes == mapped->bytes && flags == 0, "a page is mapped whole");
    const span *range = find(ranges, address, 1);
    REQUIRE(range && address + bytes <= range->address + range->bytes, "this was not reserved");
    REQUIRE(!find(backed, address, bytes), "something is mapped there already");
    add(backed, (span){address, bytes, MAPPING, mapped});
    mapped->mappings++;
    return RIG_CU_SUCCESS;
}

static span *mapping_at(uint64_t address, uint64_t end) {
    span *found = find(backed, address, 1);
    REQUIRE(found && found->kind == MAPPING && found->address == address &&
                address + found->bytes <= end,
            "the addresses must cover whole mappings");
    return found;
}

rig_cu_result cuMemUnmap(rig_cu_address address, size_t bytes) {
    ENTER(NEEDS_INIT);
    for (uint64_t end = address + bytes; address < end;) {
        span *mapping = mapping_at(address, end);
        address += mapping->bytes;
        mapping->memory->mappings--;
        g_tree_remove(backed, mapping);
    }
    return RIG_CU_SUCCESS;
}

rig_cu_result cuMemSetAccess(rig_cu_address address, size_t bytes, const rig_cu_access *access,
                             size_t count) {
    ENTER(NEEDS_INIT);
    for (uint64_t end = address + bytes; address < end;) {
        span *mapping = mapping_at(address, end);
        address += mapping->bytes;
        for (size_t i = 0; i < count; i++) {
            REQUIRE(access[i].flags == RIG_CU_READ_WRITE, "only full access is faked");
            mapping->readers |= 1U << gpu_at(&access[i].location)->gpu;
        }
    }
    return RIG_CU_SUCCESS;
}

/* The pool grows in steps, as the real one does, but never fragments. */
void fake_trim_pool(rig_cu_pool pool, uint64_t keep_bytes) {
    uint64_t kept_bytes = MAX(rig_round_up(pool->used_bytes, POOL_STEP_BYTES), keep_bytes);
    kept_bytes = MIN(kept_bytes, pool->reserved_bytes);
    fake_gpus[pool->gpu].used_bytes -= pool->reserved_bytes - kept_bytes;
    pool->reserved_bytes = kept_bytes;
}

rig_cu_result cuDeviceGetDefaultMemPool(rig_cu_pool *pool, int device) {
    ENTER(NEEDS_INIT);
    *pool = &fake_gpu(device)->pool;
    return RIG_CU_SUCCESS;
}

rig_cu_result cuMemPoolSetAttribute(rig_cu_pool pool, unsigned attribute, void *value) {
    ENTER(NEEDS_INIT);
    REQUIRE(attribute == RIG_CU_RELEASE_THRESHOLD, "this attribute is not faked");
    memcpy(&pool->threshold_bytes, value, sizeof(uint64_t));
    return RIG_CU_SUCCESS;
}

rig_cu_result cuMemPoolGetAttribute(rig_cu_pool pool, unsigned attribute, void *value) {
    ENTER(NEEDS_INIT);
    REQUIRE(attribute == RIG_CU_RESERVED_NOW, "this attribute is not faked");
    memcpy(value, &pool->reserved_bytes, sizeof(uint64_t));
    return RIG_CU_SUCCESS;
}

rig_cu_result cuMemPoolTrimTo(rig_cu_pool pool, size_t keep_bytes) {
    ENTER(NEEDS_INIT);
    fake_trim_pool(pool, keep_bytes);
    return RIG_CU_SUCCESS;
}

rig_cu_result cuMemAllocFromPoolAsync(rig_cu_address *address, size_t bytes, rig_cu_pool pool,
                                      rig_cu_stream stream) {
    ENTER(NEEDS_CONTEXT);
    fake_check_stream(stream);
    REQUIRE(bytes > 0 && pool == &fake_current()->pool, "the size or the pool is not valid");
    uint64_t needed_bytes = rig_round_up(pool->used_bytes + bytes, POOL_STEP_BYTES);
    needed_bytes = MAX(needed_bytes, pool->reserved_bytes);
    if (!charge(fake_current(), needed_bytes - pool->reserved_bytes))
        return RIG_CU_OUT_OF_MEMORY;
    pool->reserved_bytes = needed_bytes;
    pool->used_bytes += bytes;
    *address = add_allocation(POOL_BLOCK, bytes);
    return RIG_CU_SUCCESS;
}

rig_cu_result cuMemFreeAsync(rig_cu_address address, rig_cu_stream stream) {
    ENTER(NEEDS_CONTEXT);
    fake_check_stream(stream);
    fake_current()->pool.used_bytes -= remove_allocation(POOL_BLOCK, address);
    return RIG_CU_SUCCESS;
}
