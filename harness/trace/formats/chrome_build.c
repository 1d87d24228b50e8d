#include "trace/formats/chrome.h"
#include "trace/formats/devices.h"

/* Keys that are no address. */
#define UNADDRESSED_KEYS (UINT64_C(1) << 63)
#define REST_OF_OLDER_MEMORY_KEY UINT64_MAX

typedef struct {
    const rig_chrome_profile *profile;
    rig_file_device *device;
    const rig_chrome_times *steps;
    size_t next_step;
    int64_t older_bytes; /* Allocated before the trace, and not yet seen to be freed. */

    /* Early versions of the profiler give no addresses. A free then ends the latest live block of
     * its size. The blocks of one size form a chain, which starts here. */
    rig_map latest_by_size;
    RIG_ARRAY(uint32_t) earlier;
} device_builder;

static int requests_in_order(const void *a, const void *b) {
    const rig_chrome_request *x = a;
    const rig_chrome_request *y = b;
    return x->time_ns != y->time_ns ? rig_compare(x->time_ns, y->time_ns)
                                    : rig_compare(x->order, y->order);
}

static int spans_in_order(const void *a, const void *b) {
    const rig_chrome_span *x = a;
    const rig_chrome_span *y = b;
    if (x->start_ns != y->start_ns)
        return rig_compare(x->start_ns, y->start_ns);
    return x->end_ns != y->end_ns ? rig_compare(y->end_ns, x->end_ns)
                                  : rig_compare(x->order, y->order);
}

static bool add_steps_before(device_builder *state, int64_t time_ns, GError **error) {
    for (; state->next_step < state->steps->count; state->next_step++) {
        int64_t step_ns = state->steps->items[state->next_step];
        rig_entry entry = {.time_ns = state->profile->base_time_ns + step_ns,
                           .origin = state->device->origin};
        if (step_ns >= time_ns)
            break;
        if (!rig_builder_add(state->device->builder, RIG_EVENT_STEP, &entry, error))
            return false;
    }
    return true;
}

static bool invent_key(device_builder *state, bool allocates, rig_entry *entry) {
    uint32_t latest = rig_map_take(&state->latest_by_size, entry->bytes);
    bool known = !allocates && latest != RIG_ABSENT;
    uint32_t block = known ? latest : (uint32_t)state->earlier.count;
    if (!known && !rig_array_push(&state->earlier, latest))
        return false;
    entry->key = UNADDRESSED_KEYS | block;
    uint32_t next = allocates ? block : state->earlier.items[block];
    return next == RIG_ABSENT || rig_map_put(&state->latest_by_size, entry->bytes, next);
}

/* A live block at the same address was freed while the profiler was not looking. */
static bool allocate(device_builder *state, const rig_entry *entry, GError **error) {
    rig_builder *builder = state->device->builder;
    return (!rig_builder_find(builder, entry->key) ||
            rig_builder_add(builder, RIG_EVENT_FREE, entry, error)) &&
           rig_builder_add(builder, RIG_EVENT_ALLOC, entry, error);
}

static bool release(device_builder *state, const rig_entry *entry, GError **error) {
    rig_builder *builder = state->device->builder;
    if (!rig_builder_find(builder, entry->key)) {
        if (rig_map_get(&state->device->seen, entry->key) != RIG_ABSENT) {
            rig_builder_trace(builder)->recording.unmatched_frees++;
            return true;
        }
        rig_entry older = *entry;
        older.stack = RIG_NO_STACK;
        state->older_bytes -= MIN(state->older_bytes, (int64_t)entry->bytes);
        if (!rig_builder_inherit(builder, &older, RIG_UNKNOWN, error))
            return false;
    }
    return rig_builder_add(builder, RIG_EVENT_FREE, entry, error) &&
           (rig_map_put(&state->device->seen, entry->key, 0) || rig_no_memory(error));
}

static bool add_request(device_builder *state, const rig_chrome_request *request, uint32_t stack,
                        GError **error) {
    const rig_chrome_profile *profile = state->profile;
    rig_origin_names names = {
        .thread = *(const uint64_t *)rig_interned(&profile->threads, request->thread)};
    rig_entry entry = {request->address, (uint64_t)ABS(request->bytes), request->address,
                       profile->base_time_ns + request->time_ns, .stack = stack};
    if (!rig_file_device_origin(state->device, &names, &entry.origin, error) ||
        !add_steps_before(state, request->time_ns, error))
        return false;
    if (request->failed)
        return rig_builder_add(state->device->builder, RIG_EVENT_FAILED, &entry, error);
    if (!request->address && !invent_key(state, request->bytes > 0, &entry))
        return rig_no_memory(error);
    return (request->bytes > 0 ? allocate : release)(state, &entry, error);
}

static const char *type_name(int64_t type) {
    static const char *const names[] = {[0] = "cpu", [1] = "cuda", [6] = "hip", [13] = "mps"};
    return (uint64_t)type < G_N_ELEMENTS(names) ? names[type] : NULL;
}

/* The file gives only the total of the older blocks that are never freed, so they become one. */
static bool finish_device(device_builder *state, const rig_chrome_device *facts, GError **error) {
    rig_trace *trace = rig_builder_trace(state->device->builder);
    trace->device_type = g_strdup(type_name(facts->type));
    if (facts->reserved_bytes)
        rig_file_device_note_reserved(state->device, facts->reserved_bytes);
    if (facts->reserved_at_failure_bytes)
        trace->recording.failure.reserved_bytes = facts->reserved_at_failure_bytes;
    rig_entry rest = {REST_OF_OLDER_MEMORY_KEY, (uint64_t)state->older_bytes,
                      .origin = state->device->origin};
    return add_steps_before(state, INT64_MAX, error) &&
           (rest.bytes == 0 ||
            rig_builder_inherit(state->device->builder, &rest, RIG_UNKNOWN, error));
}

static bool add_requests(const rig_chrome_profile *profile, rig_file_devices *devices,
                         const rig_chrome_times *steps, device_builder *builders, GError **error) {
    /* The GPUs come before the host, since they are what most people ask about. */
    for (int i = 1; i <= RIG_CHROME_DEVICES; i++) {
        int index = i % RIG_CHROME_DEVICES;
        if (!profile->devices[index].present)
            continue;
        builders[index] =
            (device_builder){profile, rig_file_device_get(devices, index - 1, error), steps,
                             .older_bytes = MAX(profile->devices[index].older_bytes, 0)};
        if (!builders[index].device)
            return false;
    }
    g_autofree uint32_t *stacks = rig_chrome_find_stacks(profile, devices->stacks);
    if (!stacks)
        return rig_no_memory(error);
    for (size_t i = 0; i < profile->requests.count; i++) {
        const rig_chrome_request *request = &profile->requests.items[i];
        if (!add_request(&builders[request->device], request, stacks[i], error))
            return rig_failed_at(error, "memory event %u: ", request->order);
    }
    for (size_t i = 0; i < RIG_CHROME_DEVICES; i++) {
        if (builders[i].device && !finish_device(&builders[i], &profile->devices[i], error))
            return false;
    }
    return true;
}

bool rig_chrome_build(rig_chrome_profile *profile, GPtrArray *traces, GError **error) {
    rig_array_sort(&profile->requests, requests_in_order);
    rig_array_sort(&profile->spans, spans_in_order);
    g_auto(rig_file_devices) devices = rig_file_devices_start();
    g_autofree device_builder *builders = g_new0(device_builder, RIG_CHROME_DEVICES);
    rig_chrome_times steps = {0};
    bool done = (rig_chrome_find_steps(profile, &steps) || rig_no_memory(error)) &&
                add_requests(profile, &devices, &steps, builders, error) &&
                rig_file_devices_finish(&devices, traces, error);
    for (size_t i = 0; i < RIG_CHROME_DEVICES; i++) {
        rig_map_clear(&builders[i].latest_by_size);
        rig_array_clear(&builders[i].earlier);
    }
    rig_array_clear(&steps);
    return done;
}
