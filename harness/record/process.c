#include "record/process.h"

#include "base/input.h"
#include "record/preload/log.h"
#include "trace/builder.h"

#include <sys/stat.h>
#include <unistd.h>

enum { MAX_ALIGNMENT_LOG2 = 30, LOOK_AHEAD_BYTES = 16 * sizeof(rig_log_entry) };

typedef struct {
    rig_builder *builder;
    rig_map origins; /* By thread and alignment. */
    uint64_t latest_key;
    uint32_t latest_origin;
} log_reader;

static bool find_origin(log_reader *reader, const rig_log_entry *logged, GError **error) {
    unsigned alignment_log2 = MIN((unsigned)logged->alignment_log2, MAX_ALIGNMENT_LOG2);
    uint64_t key = (uint64_t)logged->thread << 8 | alignment_log2;
    if (key == reader->latest_key)
        return true;
    reader->latest_key = key;
    reader->latest_origin = rig_map_get(&reader->origins, key);
    if (reader->latest_origin != RIG_ABSENT)
        return true;
    rig_origin_names names = {.thread = logged->thread,
                              .alignment_bytes =
                                  alignment_log2 ? UINT64_C(1) << alignment_log2 : 0};
    return rig_builder_origin(reader->builder, &names, &reader->latest_origin, error) &&
           (rig_map_put(&reader->origins, key, reader->latest_origin) || rig_no_memory(error));
}

/* Addresses only pair the calls. Leaving them out makes equal runs give equal files. */
static bool add_entry(log_reader *reader, const rig_log_entry *logged, GError **error) {
    if (logged->kind == RIG_LOG_HOLE)
        return true;
    if (!find_origin(reader, logged, error))
        return false;
    rig_builder *builder = reader->builder;
    rig_entry entry = {
        .key = logged->address, .bytes = logged->bytes, .origin = reader->latest_origin};
    if (logged->kind == RIG_LOG_FAILED)
        return rig_builder_add(builder, RIG_EVENT_FAILED, &entry, error);

    /* A live block whose address comes again went back by a call that is not hooked. */
    bool live = rig_builder_find(builder, entry.key);
    if (live && !rig_builder_add(builder, RIG_EVENT_FREE, &entry, error))
        return false;
    if (logged->kind == RIG_LOG_ALLOC)
        return rig_builder_add(builder, RIG_EVENT_ALLOC, &entry, error);
    rig_builder_trace(builder)->recording.unmatched_frees += !live;
    return true;
}

static bool add_entries(log_reader *reader, rig_input *input, GError **error) {
    rig_log_entry logged;
    while (rig_input_fill(input, sizeof logged, error)) {
        if (rig_input_available(input) < sizeof logged)
            return true;
        for (; rig_input_available(input) >= sizeof logged; input->at += sizeof logged) {
            if (rig_input_available(input) >= LOOK_AHEAD_BYTES + sizeof logged) {
                memcpy(&logged, input->at + LOOK_AHEAD_BYTES, sizeof logged);
                rig_builder_expect(reader->builder, logged.address);
            }
            memcpy(&logged, input->at, sizeof logged);
            if (!add_entry(reader, &logged, error))
                return false;
        }
    }
    return false;
}

/* A process may have died, or met a full disk, before it had a header. */
static bool read_header(rig_input *input, rig_log_header *header, GError **error) {
    if (!rig_input_fill(input, sizeof *header, error))
        return false;
    *header = (rig_log_header){0};
    if (rig_input_available(input) >= sizeof *header) {
        memcpy(header, input->at, sizeof *header);
        input->at += sizeof *header;
    }
    return true;
}

bool rig_process_take_log(const char *path, rig_process *process, GError **error) {
    g_auto(rig_input) input = {0};
    rig_log_header header;
    if (!rig_input_open(&input, path, error) || !read_header(&input, &header, error))
        return rig_failed_at(error, "%s: ", path);
    struct stat status;
    if (!header.process_id && stat(path, &status) == 0 && status.st_mode & RIG_LOG_FAILED_MODE)
        header.stopped_by = (int32_t)status.st_mtime;
    unlink(path);

    g_autoptr(rig_builder) builder = rig_builder_new(NULL);
    log_reader reader = {.builder = builder};
    bool added = add_entries(&reader, &input, error);
    rig_map_clear(&reader.origins);
    rig_trace *trace = added ? rig_builder_finish(builder, error) : NULL;
    if (!trace)
        return false;
    header.program[sizeof header.program - 1] = '\0';
    g_free(trace->label);
    trace->label = g_utf8_make_valid(*header.program ? header.program : "unknown", -1);
    trace->recording.program = g_strdup(trace->label);
    trace->recording.ends_early = header.stopped_by != 0;
    trace->device_type = g_strdup("cpu");
    *process = (rig_process){trace, header.process_id, header.stopped_by};
    return true;
}
