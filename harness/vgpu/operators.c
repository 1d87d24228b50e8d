#include "vgpu/operators.h"

#include "vgpu/data.h"
#include "vgpu/graphs.h"
#include "vgpu/report.h"
#include "vgpu/streams.h"
#include "vgpu/unknown_calls.h"

enum { MAX_DEPTH = 64 };
/* What rig_vgpu_end_operator returns. */
enum { LAUNCHED = 1, READ_GUESS = 2, CAPTURED = 4, NESTED = 8 };

typedef struct {
    int64_t count; /* What to answer when it reads a count, or -1. */
    size_t first_write;
    int outcome;
} open_operator;

/* Operators nest. The writes are those of all that are open, the outermost one's first. */
static _Thread_local struct {
    open_operator open[MAX_DEPTH];
    size_t depth;
    struct {
        uint64_t address, bytes;
    } * writes;
    size_t write_count, write_room;
} thread;

static open_operator *innermost(void) {
    return thread.depth ? &thread.open[thread.depth - 1] : NULL;
}

void vgpu_operator_wrote(uint64_t address, uint64_t bytes) {
    if (!thread.depth)
        return;
    if (thread.write_count == thread.write_room) {
        thread.write_room = 2 * thread.write_room + 16;
        void *larger = reallocarray(thread.writes, thread.write_room, sizeof *thread.writes);
        VGPU_REQUIRE_MEMORY(larger);
        thread.writes = larger;
    }
    thread.writes[thread.write_count++] = (__typeof__(*thread.writes)){address, bytes};
}

void vgpu_kernel_runs(void) {
    open_operator *current = innermost();
    if (!current) {
        vgpu_contents_doubt_all();
        return;
    }
    current->outcome |= LAUNCHED;
    for (; thread.write_count > current->first_write; thread.write_count--)
        vgpu_data_doubt(thread.writes[thread.write_count - 1].address,
                        thread.writes[thread.write_count - 1].bytes);
}

void vgpu_guess_was_read(void *data, uint64_t bytes) {
    open_operator *current = innermost();
    if (!current) {
        vgpu_note_read();
        return;
    }
    current->outcome |= READ_GUESS;
    if (current->count >= 0 && (bytes == sizeof(int32_t) || bytes == sizeof(int64_t)))
        memcpy(data, &current->count, bytes);
}

/* Says that the hook is in this process, and returns the path of its report. */
VGPU_EXPORT(const char *, rig_vgpu_attach, void) {
    vgpu_trap_unknown_calls();
    vgpu_is_hooked = true;
    VGPU_LOCK();
    return vgpu_report_path();
}

VGPU_EXPORT(void, rig_vgpu_begin_operator, int64_t count) {
    VGPU_REQUIRE(thread.depth < MAX_DEPTH, "operators nest too deeply");
    thread.open[thread.depth++] = (open_operator){count, thread.write_count};
}

VGPU_CALL(rig_vgpu_end_operator, void) {
    int outcome = thread.open[--thread.depth].outcome;
    thread.write_count = thread.depth ? thread.write_count : 0;
    return outcome | (vgpu_any_capture() ? CAPTURED : 0) | (thread.depth ? NESTED : 0);
}

VGPU_FORWARD(rig_vgpu_note, (vgpu_note(key, fields), 0), const char *key, const char *fields)
VGPU_FORWARD(rig_vgpu_state, (int)vgpu_data_state(address, bytes), uint64_t address, uint64_t bytes)
VGPU_FORWARD(rig_vgpu_fill_byte, vgpu_data_fill_byte(address, bytes), uint64_t address,
             uint64_t bytes)
VGPU_FORWARD(rig_vgpu_load, (vgpu_data_load(address, bytes, data), 0), uint64_t address,
             uint64_t bytes, void *data)
VGPU_FORWARD(rig_vgpu_store, (vgpu_data_store(address, bytes, data), 0), uint64_t address,
             uint64_t bytes, void *data)
VGPU_FORWARD(rig_vgpu_fill, (vgpu_data_fill(address, bytes, byte), 0), uint64_t address,
             uint64_t bytes, unsigned char byte)
VGPU_FORWARD(rig_vgpu_doubt, (vgpu_data_doubt(address, bytes), 0), uint64_t address, uint64_t bytes)
VGPU_FORWARD(rig_vgpu_forget, (vgpu_data_forget(address, bytes), 0), uint64_t address,
             uint64_t bytes)

/* c10::reportMemoryUsageToProfiler, which PyTorch's allocators call for each block. Standing in
 * front of it is how a block that is used again loses what it held. */
#define REPORT_MEMORY _ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE
#define QUOTED(name) #name
#define NAME_OF(macro) QUOTED(macro)

VGPU_EXPORT(void, REPORT_MEMORY, uint64_t address, int64_t change, size_t allocated,
            size_t reserved, uint16_t device) {
    enum { CUDA_DEVICE_TYPE = 1 };
    static __typeof__(REPORT_MEMORY) *_Atomic real;
    if (!real)
        real = vgpu_real_function("libc10.so", NAME_OF(REPORT_MEMORY));
    if (real)
        real(address, change, allocated, reserved, device);
    if ((uint8_t)device != CUDA_DEVICE_TYPE || change <= 0)
        return;
    VGPU_LOCK();
    vgpu_thread_activity++;
    vgpu_data_forget(address, (uint64_t)change);
}
