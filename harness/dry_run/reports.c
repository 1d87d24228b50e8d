#include "dry_run/reports.h"

#include "torch/releases.h"
#include "trace/format.h"
#include "vgpu/settings.h"

#include <glib/gstdio.h>

static const rig_read_kind read_kinds[] = {
    {"logged", RIG_EXACT, "reads a number, and is not seen to steer by it"},
    {"shape", RIG_UPPER_BOUND, "makes a shape that depends on data, which got its largest value"},
    {"integer", RIG_UNSURE, "reads an integer or a boolean"},
    {"compared", RIG_UNSURE, "compares a number, or makes an integer of it"},
    {"bytes", RIG_UNSURE, "reads memory that a kernel may have written"},
};

/* What a process's notes say. */
typedef struct {
    GPtrArray *reads, *estimates;
    char *pytorch, *unusable;
    int pid, rank;
    int places[RIG_VGPU_MAX_GPUS]; /* Of its GPUs, among those that are installed. */
    int64_t start_us, end_us;
    uint64_t stopped_after_steps;
    bool saved, killed, polled;
} notes;

static void notes_clear(notes *said) {
    g_ptr_array_unref(said->reads);
    g_ptr_array_unref(said->estimates);
    g_free(said->pytorch);
    g_free(said->unusable);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(notes, notes_clear)

static void free_read(void *item) {
    rig_read *read = item;
    g_free(read->file);
    g_free(read->function);
    g_free(read);
}

static void add_read(notes *said, char **fields) {
    for (size_t i = 0; g_strv_length(fields) == 4 && i < G_N_ELEMENTS(read_kinds); i++) {
        if (strcmp(read_kinds[i].name, fields[0]) != 0)
            continue;
        rig_read read = {&read_kinds[i], g_strdup(fields[1]), g_strdup(fields[3]),
                         (unsigned)g_ascii_strtoull(fields[2], NULL, 10)};
        g_ptr_array_add(said->reads, g_memdup2(&read, sizeof read));
    }
}

static bool take_note(notes *said, const char *key, char **fields, GError **error) {
    int64_t number = g_ascii_strtoll(fields[0], NULL, 10);
    if (strcmp(key, "error") == 0)
        return rig_bad_input(error, "the virtual GPU cannot run this: %s", fields[0]);
    if (strcmp(key, "read") == 0)
        add_read(said, fields);
    else if (strcmp(key, "estimate") == 0)
        g_ptr_array_add(said->estimates, g_strdup(fields[0]));
    else if (strcmp(key, "pytorch") == 0 && !said->pytorch)
        said->pytorch = g_strdup(fields[0]);
    else if (strcmp(key, "unusable") == 0 && !said->unusable)
        said->unusable = g_strdup(fields[0]);
    else if (strcmp(key, "rank") == 0)
        said->rank = (int)number;
    else if (strcmp(key, "stopped") == 0)
        said->stopped_after_steps = (uint64_t)number;
    else if (strcmp(key, "started") == 0)
        said->start_us = number;
    else if (strcmp(key, "gpu") == 0 && fields[1] && (uint64_t)number < RIG_VGPU_MAX_GPUS)
        said->places[number] = (int)g_ascii_strtoll(fields[1], NULL, 10);
    said->saved |= strcmp(key, "saved") == 0;
    said->killed |= strcmp(key, "killed") == 0;
    said->polled |= strcmp(key, "polled") == 0;
    return true;
}

static int64_t last_change_us(const char *path) {
    GStatBuf status;
    return g_stat(path, &status) == 0
               ? status.st_mtim.tv_sec * G_USEC_PER_SEC + status.st_mtim.tv_nsec / 1000
               : 0;
}

static int least_certain_first(const void *a, const void *b) {
    return rig_compare((*(rig_read *const *)b)->kind->certainty,
                       (*(rig_read *const *)a)->kind->certainty);
}

static gboolean is_same_line(const void *a, const void *b) {
    const rig_read *first = a;
    const rig_read *second = b;
    return first->line == second->line && strcmp(first->file, second->file) == 0;
}

/* A line that steers by a number is not also said to be harmless. The reads are sorted. */
static void drop_outranked_logging(GPtrArray *reads) {
    for (unsigned i = reads->len; i-- > 0;) {
        const rig_read *read = reads->pdata[i];
        unsigned first = 0;
        if (read->kind->certainty == RIG_EXACT &&
            g_ptr_array_find_with_equal_func(reads, read, is_same_line, &first) && first < i)
            g_ptr_array_remove_index(reads, i);
    }
}

static bool read_notes(const char *path, notes *said, GError **error) {
    g_autofree char *bytes = NULL;
    if (!g_file_get_contents(path, &bytes, NULL, error))
        return false;
    g_autofree char *text = g_utf8_make_valid(bytes, -1);
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (char **line = lines; *line; line++) {
        g_auto(GStrv) fields = g_strsplit(*line, "\t", -1);
        if (g_strv_length(fields) >= 2 && !take_note(said, fields[0], fields + 1, error))
            return false;
    }
    g_ptr_array_sort(said->reads, least_certain_first);
    drop_outranked_logging(said->reads);
    said->end_us = last_change_us(path);
    return true;
}

static void free_use(void *item) {
    rig_gpu_use *use = item;
    rig_trace_free(use->trace);
    g_free(use->pytorch);
    g_ptr_array_unref(use->reads);
    g_ptr_array_unref(use->estimates);
    g_free(use);
}

static rig_trace *take_device(GPtrArray *traces, int device) {
    for (unsigned i = 0; traces && i < traces->len; i++) {
        if (((rig_trace *)traces->pdata[i])->device == device)
            return g_ptr_array_steal_index(traces, i);
    }
    return NULL;
}

static void *copy_text(const void *text, void *unused) {
    (void)unused;
    return g_strdup(text);
}

/* `calls` is of the driver, and `history` of PyTorch's allocator. It takes both; one may be NULL.
 */
static rig_gpu_use *describe_use(const notes *said, rig_trace *calls, rig_trace *history,
                                 bool command_failed) {
    rig_trace *trace = history ? history : calls;
    uint64_t used_bytes = calls ? calls->recording.peak_reserved_bytes : RIG_UNKNOWN;
    if (used_bytes == RIG_UNKNOWN)
        used_bytes = trace->recording.peak_reserved_bytes = 0;
    rig_gpu_use *use = g_new(rig_gpu_use, 1);
    *use = (rig_gpu_use){
        .trace = trace,
        .gpu = said->places[(unsigned)trace->device % RIG_VGPU_MAX_GPUS],
        .pid = said->pid,
        .rank = said->rank,
        .pytorch = history ? g_strdup(said->pytorch) : NULL,
        .peak_used_bytes = used_bytes,
        .stopped_after_steps = said->stopped_after_steps,
        .cut_short = said->killed || (said->pytorch && !said->saved),
        .reads = g_ptr_array_ref(said->reads),
        .estimates = g_ptr_array_copy(said->estimates, copy_text, NULL),
        .start_us = said->start_us,
        .end_us = said->end_us,
    };
    /* PyTorch recovers from most of the driver's refusals, and notes those that it cannot. */
    use->out_of_memory = trace->summary.counts[RIG_EVENT_FAILED] ||
                         (command_failed && calls && calls->summary.fatal_event != RIG_NO_EVENT);
    if (history ? history->summary.counts[RIG_EVENT_FREE_LATE] > 0 : said->polled)
        g_ptr_array_add(use->estimates,
                        g_strdup("work on a stream is taken to end as late as it can"));
    if (history && calls)
        rig_trace_free(calls);
    return use;
}

static bool read_if_there(const char *path, GPtrArray **traces, GError **error) {
    return !g_file_test(path, G_FILE_TEST_EXISTS) || (*traces = rig_read_file(path, error));
}

static bool read_process(const char *stem, bool command_failed, GPtrArray *uses, char **unusable,
                         GError **error) {
    g_autofree char *notes_path = g_strconcat(stem, ".notes", NULL);
    g_autofree char *calls_path = g_strconcat(stem, ".csv", NULL);
    g_autofree char *history_path = g_strconcat(stem, ".pickle", NULL);
    g_auto(notes) said = {g_ptr_array_new_with_free_func(free_read),
                          g_ptr_array_new_with_free_func(g_free), .rank = -1};
    g_autoptr(GPtrArray) calls = NULL;
    g_autoptr(GPtrArray) histories = NULL;
    if (!read_notes(notes_path, &said, error) || !read_if_there(calls_path, &calls, error) ||
        (said.saved && !read_if_there(history_path, &histories, error)))
        return false;
    unsigned release = said.pytorch ? torch_release_parse(said.pytorch) : 0;
    for (unsigned i = 0; release && histories && i < histories->len; i++)
        ((rig_trace *)histories->pdata[i])->recording.torch = (rig_releases){release, release};
    said.pid = (int)g_ascii_strtoll(strrchr(stem, '/') + 1, NULL, 10);
    said.end_us = MAX(said.end_us, last_change_us(calls_path));
    if (!*unusable)
        *unusable = g_steal_pointer(&said.unusable);
    while (calls && calls->len) {
        rig_trace *next = g_ptr_array_steal_index(calls, 0);
        g_ptr_array_add(
            uses, describe_use(&said, next, take_device(histories, next->device), command_failed));
    }
    /* Under a cap, PyTorch refuses a request without asking the driver. */
    while (histories && histories->len) {
        rig_trace *next = g_ptr_array_steal_index(histories, 0);
        g_ptr_array_add(uses, describe_use(&said, NULL, next, command_failed));
    }
    return true;
}

static int by_name(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

GPtrArray *rig_read_reports(const char *folder, bool command_failed, char **unusable,
                            GError **error) {
    g_autoptr(GDir) listing = g_dir_open(folder, 0, error);
    if (!listing)
        return NULL;
    g_autoptr(GPtrArray) stems = g_ptr_array_new_with_free_func(g_free);
    for (const char *name; (name = g_dir_read_name(listing));) {
        if (g_str_has_suffix(name, ".notes"))
            g_ptr_array_add(stems,
                            g_strdup_printf("%s/%.*s", folder, (int)strcspn(name, "."), name));
    }
    g_ptr_array_sort(stems, by_name);
    g_autoptr(GPtrArray) uses = g_ptr_array_new_with_free_func(free_use);
    for (unsigned i = 0; i < stems->len; i++) {
        if (!read_process(stems->pdata[i], command_failed, uses, unusable, error))
            return NULL;
    }
    return g_steal_pointer(&uses);
}
