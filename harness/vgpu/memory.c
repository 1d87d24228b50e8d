#include "vgpu/memory.h"

#include "parts/first_fit.h"
#include "target/placement.h"
#include "vgpu/contents.h"
#include "vgpu/report.h"

/* So that no two pieces of memory share a block of the file that holds their contents. */
#define OFFSET_STEP_BYTES (4 * RIG_KIB)

static rig_spans spans = RIG_SPANS_EMPTY(spans);
static rig_first_fit offsets;
static rig_placement *placement;

static uint64_t free_bytes_of(const vgpu_device *device) {
    const vgpu_settings *machine = vgpu_machine();
    return machine->total_bytes -
           MIN(machine->total_bytes, machine->overhead_bytes + device->used_bytes);
}

bool vgpu_charge(vgpu_device *device, uint64_t bytes) {
    if (bytes > free_bytes_of(device)) {
        vgpu_log("failed", device, 0, MIN(bytes, RIG_MAX_BYTES));
        vgpu_log_fact(device, "failure_reserved_bytes", device->used_bytes);
        vgpu_log_fact(device, "failure_device_free_bytes", free_bytes_of(device));
        return false;
    }
    device->used_bytes += bytes;
    if (device->used_bytes > device->peak_used_bytes) {
        device->peak_used_bytes = device->used_bytes;
        vgpu_log_fact(device, "peak_reserved_bytes", device->used_bytes);
    }
    return true;
}

void vgpu_refund(vgpu_device *device, uint64_t bytes) {
    device->used_bytes -= bytes;
}

VGPU_CALL(cuMemGetInfo_v2, size_t *free_bytes, size_t *total_bytes) {
    VGPU_ENTER(VGPU_NEEDS_CONTEXT);
    if (!vgpu_is_hooked)
        vgpu_note_estimate("the program asks how much memory is free, which rests on the overhead");
    *free_bytes = free_bytes_of(vgpu_current());
    *total_bytes = vgpu_machine()->total_bytes;
    return VGPU_OK;
}

VGPU_FORWARD(cudaMemGetInfo, cuMemGetInfo_v2(free_bytes, total_bytes), size_t *free_bytes,
             size_t *total_bytes)

static void set_up(void) {
    if (placement)
        return;
    placement = rig_placement_new();
    VGPU_REQUIRE_MEMORY(placement && rig_first_fit_give(&offsets, 0, RIG_MAX_BYTES));
}

void vgpu_memory_start(vgpu_memory *memory, vgpu_device *owner, uint64_t bytes) {
    set_up();
    *memory = (vgpu_memory){owner, bytes, .holders = 1};
    VGPU_REQUIRE(
        rig_first_fit_take(&offsets, rig_round_up(bytes, OFFSET_STEP_BYTES), &memory->offset),
        "the virtual GPU cannot hold that much");
    vgpu_log("alloc", owner, memory->offset, bytes);
}

void vgpu_memory_end(vgpu_memory *memory) {
    vgpu_log("free", memory->owner, memory->offset, 0);
    vgpu_contents_forget(memory->offset, memory->bytes);
    rig_first_fit_give(&offsets, memory->offset, rig_round_up(memory->bytes, OFFSET_STEP_BYTES));
}

bool vgpu_choose_address(uint64_t bytes, bool alone, uint64_t *address) {
    set_up();
    return rig_placement_choose(placement, bytes, alone, address) == RIG_OK;
}

void vgpu_return_address(uint64_t address, uint64_t bytes) {
    rig_placement_return(placement, address, bytes);
}

void vgpu_span_add(uint64_t address, vgpu_span_kind kind, vgpu_memory *memory) {
    vgpu_span *span = vgpu_allocate(sizeof *span);
    *span = (vgpu_span){{address, address + memory->bytes}, kind, memory};
    VGPU_REQUIRE_MEMORY(rig_spans_insert(&spans, &span->extent));
}

void vgpu_span_remove(vgpu_span *span) {
    rig_spans_remove(&spans, &span->extent);
    free(span);
}

vgpu_span *vgpu_span_in(uint64_t address, uint64_t bytes) {
    return (vgpu_span *)rig_spans_find(&spans, address, address + bytes);
}

bool vgpu_can_reach(const vgpu_device *device, const vgpu_span *span) {
    if (span->kind == VGPU_MAPPING)
        return span->readers >> device->number & 1;
    return device == span->memory->owner || device->peers >> span->memory->owner->number & 1;
}

void vgpu_visit(uint64_t address, uint64_t bytes, vgpu_visitor *visit, void *context) {
    for (uint64_t at = address, end = address + bytes; at < end;) {
        const vgpu_span *span = vgpu_span_in(at, end - at);
        if (!span)
            return;
        at = MAX(at, span->extent.start);
        uint64_t part = MIN(end, span->extent.end) - at;
        visit(span->memory->offset + (at - span->extent.start), part, at - address, context);
        at += part;
    }
}
