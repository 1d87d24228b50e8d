#include "pluggable/gpu.h"

#include "base/text.h"
#include "parts/pending.h"
#include "pluggable/links.h"
#include "target/device.h"

/* What cudaMalloc promises, and kernels rely on. */
enum { TENSOR_ALIGNMENT_BYTES = 256 };

/* A block that the program holds. */
typedef struct {
    rig_chunk waiting; /* First. It holds the free back for an allocator that cannot do so. */
    rig_block block;
    rig_origin origin;
    uint64_t requested_bytes;
    GArray *foreign_uses; /* Of rig_program_stream, on other GPUs. NULL if there are none. */
} tensor;

struct rig_gpu {
    GMutex lock; /* Guards all that changes. The device calls us back only while it is held. */
    const rig_allocator_spec *spec;
    rig_allocator *allocator;
    rig_target_spec *target_spec;
    rig_device *device;
    rig_target *target;
    rig_links *links;
    GHashTable *tensors;        /* By address. */
    GPtrArray *streams;         /* The program's handles, by number. */
    GHashTable *stream_numbers; /* The reverse. The default stream is 0 in both. */
    GPtrArray *peer_contexts;
    rig_pending pending;
    uint64_t limit_bytes;
    rig_gpu_figures figures;
    GError *fault; /* The first failure that had no caller to go to. Later requests fail with it. */
};

static rig_target_spec *name_target(int ordinal) {
    g_autofree char *text = g_strdup_printf("cuda,gpu:%d", ordinal);
    return rig_target_spec_parse(text, NULL);
}

bool rig_gpu_accepts(const rig_allocator_spec *spec, GError **error) {
    const rig_allocator_table *table = &spec->table;
    if (table->kind == RIG_KIND_NATIVE || table->flags & (RIG_NO_MEMORY | RIG_NEEDS_HOST_MEMORY))
        return rig_bad_input(error, "allocator %s is not a policy for GPU memory", table->name);
    if (table->alignment_bytes < TENSOR_ALIGNMENT_BYTES && !(table->flags & RIG_HONOURS_ALIGNMENT))
        return rig_bad_input(error, "allocator %s aligns to %u bytes, and tensors need %d",
                             table->name, table->alignment_bytes, TENSOR_ALIGNMENT_BYTES);
    g_autoptr(rig_target_spec) cuda = name_target(0);
    return rig_allocator_suits(table, cuda, error);
}

static void set(rig_gauge *gauge, uint64_t value) {
    *gauge = (rig_gauge){value, MAX(gauge->peak, value)};
}

static GError **first_fault(rig_gpu *gpu) {
    return gpu->fault ? NULL : &gpu->fault;
}

static void *program_stream(void *context, rig_stream stream) {
    return ((rig_gpu *)context)->streams->pdata[stream];
}

/* The cap is applied here rather than by the device, because a program may change it. */
static bool passes_limit(void *context, const rig_call *call) {
    const rig_gpu *gpu = context;
    return (call->kind == RIG_CALL_ACQUIRE || call->kind == RIG_CALL_CREATE_PAGE) &&
           gpu->figures.reserved_bytes.now + call->bytes > gpu->limit_bytes;
}

static void follow_call(void *context, const rig_call *call) {
    rig_gpu *gpu = context;
    set(&gpu->figures.reserved_bytes, rig_device_read(gpu->device)->reserved_bytes);
    rig_links_follow(gpu->links, call, first_fault(gpu));
}

static bool start(rig_gpu *gpu, GError **error) {
    gpu->device = rig_device_open(&(rig_device_setup){.spec = gpu->target_spec,
                                                      .capacity_bytes = RIG_UNLIMITED,
                                                      .limit_bytes = RIG_UNLIMITED,
                                                      .program_stream = program_stream,
                                                      .context = gpu},
                                  error);
    if (!gpu->device)
        return false;
    gpu->target = gpu->pending.target = rig_device_target(gpu->device);
    gpu->links = rig_links_new(gpu->target);
    rig_device_watch(gpu->device, &(rig_device_watcher){passes_limit, follow_call, gpu});

    rig_allocator_setup setup = {gpu->target, gpu->spec->settings.values, RIG_UNLIMITED};
    rig_message why = {0};
    rig_allocator *allocator = NULL;
    rig_status status = gpu->spec->table.create(&setup, &allocator, &why);
    gpu->allocator = status == RIG_OK ? allocator : NULL;
    return rig_check_status(status, gpu->spec->text, &why, error);
}

rig_gpu *rig_gpu_open(const rig_allocator_spec *spec, int ordinal, GError **error) {
    g_autoptr(rig_gpu) gpu = g_new(rig_gpu, 1);
    *gpu = (rig_gpu){.spec = spec,
                     .target_spec = name_target(ordinal),
                     .tensors = g_hash_table_new(NULL, NULL),
                     .streams = g_ptr_array_new(),
                     .stream_numbers = g_hash_table_new(NULL, NULL),
                     .peer_contexts = g_ptr_array_new(),
                     .limit_bytes = RIG_UNLIMITED};
    g_mutex_init(&gpu->lock);
    g_ptr_array_add(gpu->streams, NULL);
    return start(gpu, error) ? g_steal_pointer(&gpu) : NULL;
}

void rig_gpu_close(rig_gpu *gpu) {
    if (gpu->allocator)
        gpu->spec->table.destroy(gpu->allocator);
    g_clear_pointer(&gpu->links, rig_links_free);
    g_clear_pointer(&gpu->device, rig_device_close);
    rig_target_spec_free(gpu->target_spec);
    g_hash_table_unref(gpu->tensors);
    g_ptr_array_unref(gpu->streams);
    g_hash_table_unref(gpu->stream_numbers);
    g_ptr_array_unref(gpu->peer_contexts);
    g_clear_error(&gpu->fault);
    g_mutex_clear(&gpu->lock);
    g_free(gpu);
}

static rig_stream number_of(rig_gpu *gpu, rig_cu_stream handle) {
    rig_stream number = GPOINTER_TO_UINT(g_hash_table_lookup(gpu->stream_numbers, handle));
    if (handle && !number) {
        number = gpu->streams->len;
        g_ptr_array_add(gpu->streams, handle);
        g_hash_table_insert(gpu->stream_numbers, handle, GUINT_TO_POINTER(number));
    }
    return number;
}

/* It has the type that rig_pending_collect calls for, which knows only of allocators. */
static void hand_back(rig_allocator *gpu_in_disguise, rig_chunk *waiting) {
    const rig_gpu *gpu = (rig_gpu *)gpu_in_disguise;
    g_autofree tensor *freed = (tensor *)waiting;
    gpu->spec->table.free(gpu->allocator, &freed->block, &freed->origin);
}

static void collect(rig_gpu *gpu, bool wait) {
    rig_pending_collect(&gpu->pending, wait, hand_back, (rig_allocator *)gpu);
}

static rig_status serve(rig_gpu *gpu, tensor *wanted) {
    if (wanted->requested_bytes > RIG_MAX_BYTES)
        return RIG_OUT_OF_MEMORY;
    for (bool wait = false;; wait = true) {
        collect(gpu, wait);
        rig_status status = gpu->spec->table.allocate(gpu->allocator, wanted->requested_bytes,
                                                      &wanted->origin, &wanted->block);
        if (status != RIG_OUT_OF_MEMORY || !gpu->pending.busy)
            return status;
    }
}

/* After a driver call has failed, the order of work can no longer be trusted. */
static bool is_sound(const rig_gpu *gpu, GError **error) {
    return gpu->fault ? rig_bad_environment(error, "%s", gpu->fault->message)
                      : rig_device_check(gpu->device, error);
}

/* Libraries that retry with a smaller batch look for the first four words. */
static bool out_of_memory(rig_gpu *gpu, uint64_t bytes, GError **error) {
    gpu->figures.failures++;
    bool capped = gpu->limit_bytes < gpu->target->device_bytes;
    return rig_bad_environment(
        error,
        "CUDA out of memory. Tried to allocate %s on GPU %d, which %s %s. Allocator %s has "
        "reserved %s, and tensors hold %s of that.",
        rig_size_text(bytes).text, gpu->target->gpu, capped ? "is capped at" : "has",
        rig_size_text(MIN(gpu->limit_bytes, gpu->target->device_bytes)).text, gpu->spec->text,
        rig_size_text(gpu->figures.reserved_bytes.now).text,
        rig_size_text(gpu->figures.live_bytes.now).text);
}

/* `sign` is 1, or -1 in unsigned arithmetic. */
static void count(rig_gpu_figures *figures, const tensor *counted, uint64_t sign) {
    set(&figures->blocks, figures->blocks.now + sign);
    set(&figures->live_bytes, figures->live_bytes.now + sign * counted->requested_bytes);
    set(&figures->allocated_bytes, figures->allocated_bytes.now + sign * counted->block.bytes);
}

bool rig_gpu_allocate(rig_gpu *gpu, uint64_t bytes, void *stream, uint64_t *address,
                      GError **error) {
    *address = 0;
    if (bytes == 0)
        return true;
    RIG_HOLD(&gpu->lock);
    rig_program_stream own;
    if (!is_sound(gpu, error) || !rig_links_identify(gpu->links, stream, &own, error))
        return false;
    g_autofree tensor *made = g_new(tensor, 1);
    *made = (tensor){
        .origin = {.stream = number_of(gpu, stream), .alignment_bytes = TENSOR_ALIGNMENT_BYTES},
        .requested_bytes = bytes};
    rig_status status = serve(gpu, made);
    if (!is_sound(gpu, error))
        return false;
    if (status == RIG_OUT_OF_MEMORY)
        return out_of_memory(gpu, bytes, error);
    if (!rig_check_status(status, gpu->spec->text, NULL, error))
        return false;
    gpu->figures.allocations++;
    count(&gpu->figures, made, 1);
    *address = made->block.address;
    g_hash_table_insert(gpu->tensors, (void *)*address, g_steal_pointer(&made));
    return true;
}

void rig_gpu_free(rig_gpu *gpu, uint64_t address) {
    RIG_HOLD(&gpu->lock);
    tensor *freed = NULL;
    if (!g_hash_table_steal_extended(gpu->tensors, (void *)address, NULL, (void **)&freed))
        return;
    count(&gpu->figures, freed, UINT64_MAX);
    /* The target's fences cannot reach another GPU. Once the block's own stream has waited for that
     * work, the allocator's care for its own stream covers it. */
    g_autoptr(GArray) foreign = freed->foreign_uses;
    for (unsigned i = 0; foreign && i < foreign->len; i++)
        rig_links_wait(gpu->links, program_stream(gpu, freed->origin.stream),
                       &g_array_index(foreign, rig_program_stream, i), first_fault(gpu));
    if (freed->waiting.uses)
        rig_pending_defer(&gpu->pending, &freed->waiting);
    else
        hand_back((rig_allocator *)gpu, &freed->waiting);
}

static void add_foreign_use(tensor *used, rig_program_stream stream) {
    if (!used->foreign_uses)
        used->foreign_uses = g_array_new(false, false, sizeof stream);
    for (unsigned i = 0; i < used->foreign_uses->len; i++) {
        rig_program_stream known = g_array_index(used->foreign_uses, rig_program_stream, i);
        if (known.handle == stream.handle && known.context == stream.context)
            return;
    }
    g_array_append_val(used->foreign_uses, stream);
}

static rig_status add_use(rig_gpu *gpu, tensor *used, rig_stream stream) {
    const rig_allocator_table *table = &gpu->spec->table;
    if (stream == used->origin.stream)
        return RIG_OK;
    return table->use_on_stream ? table->use_on_stream(gpu->allocator, &used->block, stream)
                                : rig_pending_add_use(&gpu->pending, &used->waiting, stream);
}

bool rig_gpu_use_on_stream(rig_gpu *gpu, uint64_t address, void *stream, GError **error) {
    RIG_HOLD(&gpu->lock);
    tensor *used = g_hash_table_lookup(gpu->tensors, (void *)address);
    rig_program_stream user;
    if (!used || !rig_links_identify(gpu->links, stream, &user, error))
        return !used;
    if (user.context != gpu->target->native_context) {
        add_foreign_use(used, user);
        return true;
    }
    /* PyTorch does not say whose default stream it means, so it could be any GPU's. */
    for (unsigned i = 0; !stream && i < gpu->peer_contexts->len; i++)
        add_foreign_use(used, (rig_program_stream){NULL, gpu->peer_contexts->pdata[i]});
    return rig_check_status(add_use(gpu, used, number_of(gpu, stream)), gpu->spec->text, NULL,
                            error);
}

void rig_gpu_flush(rig_gpu *gpu) {
    RIG_HOLD(&gpu->lock);
    collect(gpu, true);
    if (gpu->spec->table.flush)
        gpu->spec->table.flush(gpu->allocator);
}

void rig_gpu_limit(rig_gpu *gpu, uint64_t limit_bytes, double share_of_device) {
    RIG_HOLD(&gpu->lock);
    double share_bytes = CLAMP(share_of_device, 0, 1) * (double)gpu->target->device_bytes;
    gpu->limit_bytes = MIN(limit_bytes, (uint64_t)share_bytes);
}

bool rig_gpu_admit_peer(rig_gpu *gpu, const rig_gpu *peer, GError **error) {
    RIG_HOLD(&gpu->lock);
    if (!rig_links_admit(gpu->links, peer->target, error))
        return false;
    g_ptr_array_add(gpu->peer_contexts, peer->target->native_context);
    return true;
}

rig_gpu_figures rig_gpu_read(rig_gpu *gpu) {
    RIG_HOLD(&gpu->lock);
    rig_allocator_figures own = {RIG_UNKNOWN, RIG_UNKNOWN, RIG_UNKNOWN, RIG_UNKNOWN};
    /* A plugin was told that it would not be asked. */
    if (gpu->spec->table.measure && !gpu->spec->foreign)
        gpu->spec->table.measure(gpu->allocator, &own);
    rig_gpu_figures figures = gpu->figures;
    figures.retries = own.retries == RIG_UNKNOWN ? 0 : own.retries;
    figures.driver_calls = rig_device_read(gpu->device)->calls;
    figures.page_moves = rig_device_read(gpu->device)->page_moves;
    return figures;
}

void rig_gpu_reset_peaks(rig_gpu *gpu) {
    RIG_HOLD(&gpu->lock);
    rig_gpu_figures *figures = &gpu->figures;
    figures->blocks.peak = figures->blocks.now;
    figures->live_bytes.peak = figures->live_bytes.now;
    figures->allocated_bytes.peak = figures->allocated_bytes.now;
    figures->reserved_bytes.peak = figures->reserved_bytes.now;
}
