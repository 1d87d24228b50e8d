/* The forms in which people save a snapshot. torch.save's zip is base/unpack.c's to open. */
#include "trace/format.h"
#include "trace/formats/json_scanner.h"
#include "trace/formats/snapshot/pickle.h"
#include "trace/formats/snapshot/reader.h"

/* Before its zip, torch.save wrote five pickles: this number, a version, the sizes of C's types,
 * the object, and the names of its storages. */
#define TORCH_MAGIC "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19"
enum { TORCH_MAGIC_WITHIN = 32, PICKLES_BEFORE_OBJECT = 3 };

/* How trace_plot and segment_plot put the pickle in their page. Its first byte gives the "gA". */
#define PAGE_FILES "const local_files"
#define PAGE_QUOTE "\"base64\": \""
#define PAGE_PICKLE PAGE_QUOTE "gA"

static const uint8_t *find(const uint8_t *head, size_t length, const char *text) {
    return memmem(head, length, text, strlen(text));
}

/* Returns where the base64 starts, or NULL. */
static const uint8_t *pickle_in_page(const uint8_t *head, size_t length) {
    rig_scanner scanner = {head + rig_byte_order_mark_length(head, length), head + length};
    const uint8_t *found = rig_scan_peek(&scanner) == '<' && find(head, length, PAGE_FILES)
                               ? find(head, length, PAGE_PICKLE)
                               : NULL;
    return found ? found + strlen(PAGE_QUOTE) : NULL;
}

/* The keys are those of a snapshot, and then those of a segment in a bare list. */
static bool is_json(const uint8_t *head, size_t length) {
    return rig_scan_has_key(head, length,
                            "device_traces allocator_settings segments total_size active_size") &&
           !rig_scan_has_key(head, length, RIG_PROFILER_KEYS);
}

bool snapshot_is_encoded(const uint8_t *head, size_t length) {
    return rig_is_pickle(head, length) || is_json(head, length) || pickle_in_page(head, length);
}

bool snapshot_is_in_page(const rig_input *input) {
    return pickle_in_page(input->at, MIN(rig_input_available(input), RIG_HEAD_BYTES));
}

/* Reading to the end is what checks the checksum of any packing. */
static bool check_end(rig_input *input, size_t max_padding, GError **error) {
    if (!rig_input_fill(input, max_padding + 1, error))
        return false;
    for (; max_padding && input->at < input->end && *input->at == 0; max_padding--)
        input->at++;
    return rig_input_available(input) == 0 ||
           rig_bad_input(error,
                         "byte %" G_GUINT64_FORMAT
                         ": the pickle is corrupt: more data follows its end",
                         rig_input_offset(input));
}

static bool read_pickles(rig_input *input, rig_objects *objects, rig_ref *root, GError **error) {
    /* The page pads its pickle with zeroes, and a pickle copied out of one keeps them. */
    enum { PAGE_PADDING = 3 };
    bool saved = find(input->at, MIN(rig_input_available(input), TORCH_MAGIC_WITHIN), TORCH_MAGIC);
    for (int i = saved ? PICKLES_BEFORE_OBJECT : 0; i >= 0; i--) {
        if (!rig_unpickle(input, objects, root, error))
            return false;
    }
    return (!saved || rig_unpickle(input, objects, &(rig_ref){0}, error)) &&
           check_end(input, PAGE_PADDING, error);
}

typedef struct {
    int state;
    unsigned saved;
} base64_state;

/* Decodes up to the closing quote. */
static ssize_t decode_base64(rig_input *page, void *state, uint8_t *buffer, size_t capacity,
                             GError **error) {
    base64_state *base64 = state;
    size_t made = 0;
    while (made == 0) {
        if (!rig_input_fill(page, 1, error))
            return -1;
        size_t length = MIN(rig_input_available(page), capacity);
        const uint8_t *quote = memchr(page->at, '"', length);
        length = quote ? (size_t)(quote - page->at) : length;
        if (length == 0)
            break;
        made = g_base64_decode_step((const char *)page->at, length, buffer, &base64->state,
                                    &base64->saved);
        page->at += length;
    }
    return (ssize_t)made;
}

bool snapshot_decode(rig_input *input, rig_objects *objects, rig_ref *root, GError **error) {
    size_t length = MIN(rig_input_available(input), RIG_HEAD_BYTES);
    if (rig_is_pickle(input->at, length))
        return read_pickles(input, objects, root, error);
    const uint8_t *start = pickle_in_page(input->at, length);
    if (!start)
        return snapshot_parse_json(input, objects, root, error);
    input->at = start;
    g_auto(rig_input) pickle = {0};
    base64_state base64 = {0};
    return (rig_input_decode(&pickle, input, decode_base64, &base64, error) &&
            read_pickles(&pickle, objects, root, error) && rig_input_skip_rest(input, error)) ||
           rig_failed_at(error, "the snapshot in the page: ");
}
