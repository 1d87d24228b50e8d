/* The process's choice of allocator, and its GPUs. PyTorch's hooks carry no context, so this is
 * global. */
#include "pluggable/pluggable.h"

#include "base/text.h"
#include "pluggable/gpu.h"

#include <stdatomic.h>

/* PyTorch numbers devices with an int8_t. */
enum { MOST_GPUS = 128 };

static struct {
    GMutex lock; /* Guards the choice, and the opening of GPUs. */
    rig_allocator_spec *spec;
    uint64_t limit_bytes;
    double fractions[MOST_GPUS];
    _Atomic(rig_gpu *) gpus[MOST_GPUS];
    atomic_int end; /* Past the last GPU that is open. */
} process;

/* Takes the error. */
static const char *failure(GError *error) {
    static _Thread_local char text[1024];
    g_strlcpy(text, error->message, sizeof text);
    g_error_free(error);
    return text;
}

static bool in_range(int device) {
    return device >= 0 && device < MOST_GPUS;
}

static rig_gpu *find_gpu(int device) {
    return in_range(device) ? process.gpus[device] : NULL;
}

static bool choose(const char *allocator, const char *limit, GError **error) {
    if (process.end)
        return rig_bad_input(error, "allocator %s is already in use", process.spec->text);
    uint64_t limit_bytes = RIG_UNLIMITED;
    if (limit && !rig_parse_limit(limit, &limit_bytes, error))
        return rig_failed_at(error, "limit: ");
    g_autoptr(rig_allocator_spec) spec = rig_allocator_spec_parse(allocator, error);
    if (!spec || !rig_gpu_accepts(spec, error))
        return false;
    g_clear_pointer(&process.spec, rig_allocator_spec_free);
    process.spec = g_steal_pointer(&spec);
    process.limit_bytes = limit_bytes;
    for (int device = 0; device < MOST_GPUS; device++)
        process.fractions[device] = 1;
    return true;
}

const char *allocrig_choose(const char *allocator, const char *limit) {
    RIG_HOLD(&process.lock);
    GError *error = NULL;
    return choose(allocator, limit, &error) ? NULL : failure(error);
}

static void apply_limit(rig_gpu *gpu, int device) {
    rig_gpu_limit(gpu, process.limit_bytes, process.fractions[device]);
}

/* PyTorch enables peer access for cudaMalloc's memory only, and then lets kernels rely on it. */
static bool introduce(rig_gpu *gpu, GError **error) {
    for (int other = 0; other < process.end; other++) {
        rig_gpu *peer = process.gpus[other];
        if (peer && !(rig_gpu_admit_peer(peer, gpu, error) && rig_gpu_admit_peer(gpu, peer, error)))
            return false;
    }
    return true;
}

static bool open_gpu(int device, GError **error) {
    RIG_HOLD(&process.lock);
    if (!process.spec)
        return rig_bad_input(error, "no allocator has been chosen");
    if (!in_range(device))
        return rig_bad_input(error, "there is no GPU %d", device);
    if (process.gpus[device])
        return true;
    g_autoptr(rig_gpu) gpu = rig_gpu_open(process.spec, device, error);
    if (!gpu || !introduce(gpu, error))
        return false;
    apply_limit(gpu, device);
    process.gpus[device] = g_steal_pointer(&gpu);
    process.end = MAX(process.end, device + 1);
    return true;
}

const char *rig_pluggable_allocate(uint64_t bytes, int device, void *stream, void **pointer) {
    GError *error = NULL;
    uint64_t address = 0;
    if (!(find_gpu(device) || open_gpu(device, &error)) ||
        !rig_gpu_allocate(process.gpus[device], bytes, stream, &address, &error))
        return failure(error);
    *pointer = (void *)address;
    return NULL;
}

void allocrig_free(void *pointer, size_t bytes, int device, void *stream) {
    (void)bytes, (void)stream;
    rig_gpu *gpu = find_gpu(device);
    if (gpu)
        rig_gpu_free(gpu, (uint64_t)pointer);
}

/* The hook does not name the device, but no two of them share an address. */
const char *rig_pluggable_use_on_stream(void *pointer, void *stream) {
    for (int device = 0; device < process.end; device++) {
        rig_gpu *gpu = process.gpus[device];
        GError *error = NULL;
        if (gpu && !rig_gpu_use_on_stream(gpu, (uint64_t)pointer, stream, &error))
            return failure(error);
    }
    return NULL;
}

void allocrig_empty_cache(void) {
    for (int device = 0; device < process.end; device++) {
        if (process.gpus[device])
            rig_gpu_flush(process.gpus[device]);
    }
}

void allocrig_set_memory_fraction(double fraction, int device) {
    RIG_HOLD(&process.lock);
    if (!in_range(device))
        return;
    process.fractions[device] = fraction;
    if (process.gpus[device])
        apply_limit(process.gpus[device], device);
}

void allocrig_read_figures(int device, rig_figure_visitor *visit) {
    rig_gpu *gpu = find_gpu(device);
    rig_gpu_figures figures = gpu ? rig_gpu_read(gpu) : (rig_gpu_figures){0};
    visit("blocks", figures.blocks.now);
    visit("peak_blocks", figures.blocks.peak);
    visit("live_bytes", figures.live_bytes.now);
    visit("peak_live_bytes", figures.live_bytes.peak);
    visit("allocated_bytes", figures.allocated_bytes.now);
    visit("peak_allocated_bytes", figures.allocated_bytes.peak);
    visit("reserved_bytes", figures.reserved_bytes.now);
    visit("peak_reserved_bytes", figures.reserved_bytes.peak);
    visit("allocations", figures.allocations);
    visit("failures", figures.failures);
    visit("retries", figures.retries);
    visit("driver_calls", figures.driver_calls);
    visit("page_moves", figures.page_moves);
}

void allocrig_reset_peaks(int device) {
    rig_gpu *gpu = find_gpu(device);
    if (gpu)
        rig_gpu_reset_peaks(gpu);
}
