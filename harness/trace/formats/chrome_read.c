#include "trace/format.h"
#include "trace/formats/chrome.h"
#include "trace/formats/json_scanner.h"

#include <inttypes.h>
#include <xxhash.h>

/* Three such times can be added up. It is the year 2067. */
#define MAX_TIME_NS (INT64_MAX / 3)

/* An item of traceEvents. What it lacks is empty. */
typedef struct {
    rig_token name, category, thread, time, duration;
    struct {
        rig_token bytes, address, device_type, device_id, allocated, reserved;
    } args;
    bool more; /* Another item follows. */
} raw_event;

static bool is_request(rig_token name) {
    return rig_token_is(name, "[memory]") || rig_token_is(name, "[OutOfMemory]");
}

static bool scan_arguments(rig_scanner *scanner, raw_event *event) {
    for (bool more = !rig_scan_take(scanner, '}'); more;) {
        rig_token key;
        rig_token unused;
        if (!rig_scan_key(scanner, &key))
            return false;
        rig_token *value = rig_token_is(key, "Bytes")             ? &event->args.bytes
                           : rig_token_is(key, "Addr")            ? &event->args.address
                           : rig_token_is(key, "Device Type")     ? &event->args.device_type
                           : rig_token_is(key, "Device Id")       ? &event->args.device_id
                           : rig_token_is(key, "Total Allocated") ? &event->args.allocated
                           : rig_token_is(key, "Total Reserved")  ? &event->args.reserved
                                                                  : &unused;
        if (!rig_scan_value(scanner, value) || !rig_scan_separator(scanner, '}', &more))
            return false;
    }
    return true;
}

static bool scan_event(rig_scanner *scanner, void *piece) {
    raw_event *event = piece;
    *event = (raw_event){0};
    if (!rig_scan_take(scanner, '{'))
        return rig_scan_refuse(scanner, "an event is not an object");
    for (bool more = !rig_scan_take(scanner, '}'); more;) {
        rig_token key;
        rig_token unused;
        if (!rig_scan_key(scanner, &key))
            return false;
        rig_token *value = rig_token_is(key, "name")  ? &event->name
                           : rig_token_is(key, "cat") ? &event->category
                           : rig_token_is(key, "tid") ? &event->thread
                           : rig_token_is(key, "ts")  ? &event->time
                           : rig_token_is(key, "dur") ? &event->duration
                                                      : &unused;
        bool wanted = rig_token_is(key, "args") && (!event->name.text || is_request(event->name)) &&
                      rig_scan_take(scanner, '{');
        if (!(wanted ? scan_arguments(scanner, event) : rig_scan_value(scanner, value)) ||
            !rig_scan_separator(scanner, '}', &more))
            return false;
    }
    return rig_scan_separator(scanner, ']', &event->more);
}

static bool read_time(rig_token token, unsigned decimals, int64_t *time_ns) {
    return rig_token_number(token, decimals, time_ns) && ABS(*time_ns) <= MAX_TIME_NS;
}

static uint32_t thread_of(rig_chrome_profile *profile, const raw_event *event) {
    int64_t name = 0;
    if (event->thread.length && !rig_token_number(event->thread, 0, &name))
        name = (int64_t)XXH3_64bits(event->thread.text, event->thread.length);
    return rig_intern(&profile->threads, &name, sizeof name);
}

/* A total that the file lacks is 0. */
static int64_t read_total(rig_token token) {
    int64_t bytes = 0;
    return rig_token_number(token, 0, &bytes) ? CLAMP(bytes, 0, (int64_t)RIG_MAX_BYTES) : 0;
}

static void note_totals(rig_chrome_device *device, const rig_chrome_request *request,
                        const raw_event *event) {
    if (!device->present || request->time_ns < device->first_ns) {
        device->first_ns = request->time_ns;
        device->older_bytes =
            event->args.allocated.text
                ? read_total(event->args.allocated) - (request->failed ? 0 : request->bytes)
                : 0;
    }
    uint64_t reserved_bytes = (uint64_t)read_total(event->args.reserved);
    device->reserved_bytes = MAX(device->reserved_bytes, reserved_bytes);
    if (request->failed &&
        (!device->reserved_at_failure_bytes || request->time_ns >= device->last_failure_ns)) {
        device->last_failure_ns = request->time_ns;
        device->reserved_at_failure_bytes = reserved_bytes;
    }
    device->present = true;
}

static bool keep_request(rig_chrome_profile *profile, const raw_event *event, GError **error) {
    rig_chrome_request request = {.order = (uint32_t)profile->requests.count,
                                  .thread = thread_of(profile, event),
                                  .failed = rig_token_is(event->name, "[OutOfMemory]")};
    int64_t type = 0;
    int64_t id = 0;
    int64_t address = 0;
    if (!read_time(event->time, 3, &request.time_ns))
        return rig_bad_input(error, "a memory event has no usable 'ts'");
    if (!rig_token_number(event->args.bytes, 0, &request.bytes) ||
        (uint64_t)ABS(request.bytes) >= RIG_MAX_BYTES)
        return rig_bad_input(error, "a memory event has no usable 'Bytes'");
    if (event->args.address.text && !rig_token_number(event->args.address, 0, &address))
        return rig_bad_input(error, "a memory event has no usable 'Addr'");
    if (!rig_token_number(event->args.device_type, 0, &type) ||
        (type != 0 &&
         (!rig_token_number(event->args.device_id, 0, &id) || id >= RIG_CHROME_DEVICES - 1)))
        return rig_bad_input(error, "a memory event has no usable 'Device Type' and 'Device Id'");
    if (request.bytes == 0)
        return true;
    request.address = (uint64_t)address;
    request.device = (uint16_t)(type == 0 ? 0 : MAX(id, 0) + 1);

    rig_chrome_device *device = &profile->devices[request.device];
    if (device->present && device->type != type)
        return rig_bad_input(error, "two kinds of device have the number %d", request.device - 1);
    device->type = type;
    note_totals(device, &request, event);
    return (request.thread != RIG_ABSENT && rig_array_push(&profile->requests, request)) ||
           rig_no_memory(error);
}

static bool keep_span(rig_chrome_profile *profile, const raw_event *event, GError **error) {
    rig_token category = event->category;
    bool on_host = rig_token_is(category, "cpu_op") || rig_token_is(category, "python_function") ||
                   rig_token_is(category, "user_annotation") || rig_token_is(category, "Operator");
    rig_chrome_span span = {.order = (uint32_t)profile->spans.count};
    int64_t duration_ns = 0;
    if (!on_host || !event->name.length || !read_time(event->time, 3, &span.start_ns) ||
        (event->duration.text && !read_time(event->duration, 3, &duration_ns)))
        return true;
    span.end_ns = span.start_ns + MAX(duration_ns, 0);
    span.name = rig_intern(&profile->names, event->name.text, event->name.length);
    span.thread = thread_of(profile, event);
    return (span.name != RIG_ABSENT && span.thread != RIG_ABSENT &&
            rig_array_push(&profile->spans, span)) ||
           rig_no_memory(error);
}

typedef struct {
    uint8_t bracket;
    bool more; /* It is not empty. */
} opening;

static bool scan_opening(rig_scanner *scanner, void *piece) {
    opening *open = piece;
    open->bracket = rig_scan_peek(scanner);
    if (open->bracket != '{' && open->bracket != '[')
        return rig_scan_refuse(scanner, "an opening bracket is missing");
    scanner->at++;
    if (!rig_scan_peek(scanner))
        return rig_scan_refuse(scanner, "a value is missing");
    open->more = !rig_scan_take(scanner, open->bracket == '{' ? '}' : ']');
    return true;
}

static bool read_events(rig_input *input, const opening *open, rig_chrome_profile *profile,
                        GError **error) {
    if (open->bracket != '[')
        return rig_bad_input(error, "'traceEvents' is not a list");
    for (raw_event event = {.more = open->more}; event.more;) {
        if (!rig_scan_piece(input, scan_event, &event, error))
            return false;
        if (profile->requests.count + profile->spans.count >= RIG_MAX_EVENTS)
            return rig_bad_input(error, "more than %u events", RIG_MAX_EVENTS);
        if (!(is_request(event.name) ? keep_request : keep_span)(profile, &event, error))
            return rig_failed_at(error, "before byte %" PRIu64 ": ", rig_input_offset(input));
    }
    return true;
}

/* A member of the outermost object. Of traceEvents, only the name is taken. */
typedef struct {
    rig_token key, value;
    bool more;
} member;

static bool scan_member_end(rig_scanner *scanner, void *piece) {
    return rig_scan_separator(scanner, '}', &((member *)piece)->more);
}

static bool scan_member(rig_scanner *scanner, void *piece) {
    member *item = piece;
    return rig_scan_key(scanner, &item->key) &&
           (rig_token_is(item->key, "traceEvents") ||
            (rig_scan_value(scanner, &item->value) && scan_member_end(scanner, item)));
}

static bool read_document(rig_input *input, rig_chrome_profile *profile, GError **error) {
    opening open;
    if (!rig_scan_piece(input, scan_opening, &open, error))
        return false;
    if (open.bracket == '[')
        return read_events(input, &open, profile, error);
    for (member item = {.more = open.more}; item.more;) {
        if (!rig_scan_piece(input, scan_member, &item, error))
            return false;
        if (rig_token_is(item.key, "baseTimeNanoseconds") &&
            !read_time(item.value, 0, &profile->base_time_ns))
            profile->base_time_ns = 0;
        if (rig_token_is(item.key, "traceEvents") &&
            !(rig_scan_piece(input, scan_opening, &open, error) &&
              read_events(input, &open, profile, error) &&
              rig_scan_piece(input, scan_member_end, &item, error)))
            return false;
    }
    return true;
}

static bool require_requests(const rig_chrome_profile *profile, GError **error) {
    return profile->requests.count > 0 ||
           rig_bad_input(error,
                         "this JSON holds no memory events. To record them with PyTorch, use\n"
                         "    with torch.profiler.profile(profile_memory=True, with_stack=True) "
                         "as profiler:\n"
                         "        ...\n"
                         "    profiler.export_chrome_trace(\"trace.json\")");
}

static bool read_chrome(rig_input *input, GPtrArray *traces, GError **error) {
    g_autofree rig_chrome_profile *profile = g_new0(rig_chrome_profile, 1);
    input->at += rig_byte_order_mark_length(input->at, rig_input_available(input));
    bool done = read_document(input, profile, error) && rig_scan_end(input, error) &&
                require_requests(profile, error) && rig_chrome_build(profile, traces, error);
    rig_array_clear(&profile->requests);
    rig_array_clear(&profile->spans);
    rig_interner_clear(&profile->names);
    rig_interner_clear(&profile->threads);
    return done;
}

/* traceEvents can come late in the file, so any object or list of objects is taken. */
static bool recognises(const uint8_t *head, size_t length) {
    rig_scanner scanner = {head + rig_byte_order_mark_length(head, length), head + length};
    if (rig_scan_take(&scanner, '['))
        return rig_scan_take(&scanner, '{') || rig_scan_take(&scanner, ']');
    return rig_scan_take(&scanner, '{');
}

const rig_format rig_chrome_format = {
    .name = "chrome",
    .summary = "a PyTorch profiler trace, recorded with profile_memory=True",
    .noun = "a profiler trace",
    .recognises = recognises,
    .read = read_chrome,
};
