/* Regions, ranges and pages. A page's handle is the target's own. */
#include "vgpu/on_target/on_target.h"

#include <search.h>

/* What CUDA's calls leave out, and the target's need. */
typedef struct {
    uint64_t address, bytes;
    rig_page *page;
} record;

static void *regions, *mappings;

static int by_address(const void *a, const void *b) {
    uint64_t left = ((const record *)a)->address;
    uint64_t right = ((const record *)b)->address;
    return (left > right) - (left < right);
}

static void keep(void **tree, record value) {
    record *kept = malloc(sizeof *kept);
    if (!kept || !tsearch(memcpy(kept, &value, sizeof value), tree, by_address))
        abort();
}

static bool take(void **tree, uint64_t address, record *value) {
    record **place = tfind(&(record){address}, tree, by_address);
    if (!place)
        return false;
    record *kept = *place;
    *value = *kept;
    tdelete(kept, tree, by_address);
    free(kept);
    return true;
}

static int error_of(rig_status status) {
    if (status == RIG_OK)
        return VGPU_OK;
    return status == RIG_OUT_OF_MEMORY ? VGPU_OUT_OF_MEMORY : VGPU_INVALID_VALUE;
}

VGPU_CALL(cudaMemGetInfo, size_t *free_bytes, size_t *total_bytes) {
    rig_target_usage usage = vgpu_target->usage(vgpu_target);
    uint64_t room_bytes = vgpu_target->device_bytes;
    *free_bytes = room_bytes - MIN(room_bytes, usage.reserved_bytes + usage.outside_bytes);
    *total_bytes = vgpu_total_bytes;
    return VGPU_OK;
}

VGPU_CALL(cudaMalloc, uint64_t *address, size_t bytes) {
    *address = 0;
    if (!bytes)
        return VGPU_OK;
    int status = error_of(vgpu_target->acquire(vgpu_target, bytes, address));
    if (status)
        return vgpu_error(status);
    keep(&regions, (record){*address, bytes});
    return VGPU_OK;
}

VGPU_CALL(cudaFree, uint64_t address) {
    record region;
    if (!take(&regions, address, &region))
        return address ? vgpu_error(VGPU_INVALID_VALUE) : VGPU_OK;
    vgpu_target->release(vgpu_target, address, region.bytes);
    return VGPU_OK;
}

void vgpu_drop_regions(void) {
    while (regions)
        cudaFree((*(record **)regions)->address);
}

VGPU_CALL(cuMemGetAllocationGranularity, size_t *bytes) {
    *bytes = vgpu_target->page_bytes;
    return VGPU_OK;
}

VGPU_CALL(cuMemAddressReserve, uint64_t *address, size_t bytes) {
    return error_of(vgpu_target->reserve_range(vgpu_target, bytes, address));
}

VGPU_CALL(cuMemAddressFree, uint64_t address, size_t bytes) {
    vgpu_target->drop_range(vgpu_target, address, bytes);
    return VGPU_OK;
}

/* `kind` is the start of CUmemAllocationProp: its type, and the types of its handles. */
VGPU_CALL(cuMemCreate, rig_page **page, size_t bytes, const unsigned *kind) {
    if (kind[1] & VGPU_FABRIC_HANDLE)
        return VGPU_NOT_SUPPORTED;
    return error_of(vgpu_target->create_page(vgpu_target, bytes, page));
}

VGPU_CALL(cuMemRelease, rig_page *page) {
    vgpu_target->destroy_page(vgpu_target, page);
    return VGPU_OK;
}

VGPU_CALL(cuMemMap, uint64_t address, size_t bytes, size_t offset, rig_page *page) {
    int status = error_of(vgpu_target->map(vgpu_target, address, page));
    if (!status)
        keep(&mappings, (record){address, bytes, page});
    return status;
}

VGPU_CALL(cuMemUnmap, uint64_t address, size_t bytes) {
    record mapping;
    for (uint64_t end = address + bytes; address < end; address += mapping.bytes) {
        if (!take(&mappings, address, &mapping))
            return VGPU_INVALID_VALUE;
        vgpu_target->unmap(vgpu_target, address, mapping.page);
    }
    return VGPU_OK;
}

/* The target's `map` has given access. */
VGPU_CALL(cuMemSetAccess, void) {
    return VGPU_OK;
}
