#include "base/unpack.h"

#include "base/gzip.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <sys/stat.h>

enum { MAX_ENTRIES = 65536 };

typedef struct {
    const char *name;
    const char *magic;
    size_t offset;
    int (*support)(struct archive *);
    bool is_archive;
} packing;

static const packing packings[] = {
    {"xz", "\xfd\x37zXZ", 0, archive_read_support_filter_xz},
    {"zstd", "\x28\xb5\x2f\xfd", 0, archive_read_support_filter_zstd},
    {"zstd", "\x50\x2a\x4d\x18", 0, archive_read_support_filter_zstd}, /* As pzstd starts. */
    {"bzip2", "1AY&SY", 4, archive_read_support_filter_bzip2},
    {"zip", "PK\3\4", 0, archive_read_support_format_zip, true},
    {"zip", "PK\5\6", 0, archive_read_support_format_zip, true}, /* An empty one. */
    {"tar", "ustar", 257, archive_read_support_format_tar, true},
};

static const packing *packing_of(const uint8_t *head, size_t length) {
    for (const packing *each = packings; each < packings + G_N_ELEMENTS(packings); each++) {
        size_t magic_length = strlen(each->magic);
        /* Text may have the word of a tar header too, but not the zero that ends its mode. */
        if (length >= each->offset + magic_length &&
            memcmp(head + each->offset, each->magic, magic_length) == 0 &&
            (each->support != archive_read_support_format_tar || memchr(head, 0, each->offset)))
            return each;
    }
    return NULL;
}

bool rig_is_packed(const uint8_t *head, size_t length) {
    return rig_is_gzip(head, length) || packing_of(head, length);
}

size_t rig_unpacked_name_length(const char *name) {
    static const char *const endings[] = {".zip", ".gz", ".xz", ".zst", ".bz2", ".tgz", ".tar"};
    size_t length = strlen(name);
    for (size_t i = 0; i < G_N_ELEMENTS(endings); i++) {
        size_t ending = strlen(endings[i]);
        if (length > ending && g_ascii_strncasecmp(name + length - ending, endings[i], ending) == 0)
            length -= ending;
    }
    return length;
}

/* libarchive, reading from an input. */
typedef struct {
    struct archive *archive;
    const packing *packing;
    rig_input *outer;
    GError *outer_error;
} extractor;

static void extractor_clear(extractor *from) {
    archive_read_free(from->archive);
    g_clear_error(&from->outer_error);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(extractor, extractor_clear)

static la_ssize_t supply(G_GNUC_UNUSED struct archive *archive, void *state, const void **bytes) {
    extractor *from = state;
    if (from->outer_error || !rig_input_fill(from->outer, 1, &from->outer_error))
        return -1;
    size_t length = rig_input_available(from->outer);
    *bytes = from->outer->at;
    from->outer->at += length;
    return (la_ssize_t)length;
}

static la_int64_t seek(G_GNUC_UNUSED struct archive *archive, void *state, la_int64_t offset,
                       int whence) {
    int64_t reached = rig_input_seek(((extractor *)state)->outer, offset, whence);
    return reached < 0 ? ARCHIVE_FATAL : reached;
}

static bool refuse(extractor *from, GError **error) {
    if (from->outer_error) {
        g_propagate_error(error, g_steal_pointer(&from->outer_error));
        return false;
    }
    if (archive_errno(from->archive) == ENOMEM)
        return rig_no_memory(error);
    const char *cause = archive_error_string(from->archive);
    return rig_bad_input(error, "cannot unpack the %s data: %s", from->packing->name,
                         cause ? cause : "it is truncated or corrupt");
}

static bool start_extracting(extractor *from, GError **error) {
    struct archive *archive = from->archive = archive_read_new();
    if (!archive)
        return rig_no_memory(error);
    /* Anything less means that libarchive would run another program. */
    if (from->packing->support(archive) != ARCHIVE_OK)
        return rig_bad_environment(error, "this libarchive cannot unpack %s", from->packing->name);
    if (!from->packing->is_archive) {
        archive_read_support_format_raw(archive);
        archive_read_support_format_empty(archive);
    } else if (rig_input_can_seek(from->outer)) {
        archive_read_set_seek_callback(archive, seek);
    }
    return archive_read_open(archive, from, NULL, supply, NULL) == ARCHIVE_OK ||
           refuse(from, error);
}

/* Sets `entry` to NULL at the end. */
static bool next_entry(extractor *from, struct archive_entry **entry, GError **error) {
    int result = archive_read_next_header(from->archive, entry);
    if (result == ARCHIVE_EOF)
        *entry = NULL;
    return result == ARCHIVE_EOF || result == ARCHIVE_OK || result == ARCHIVE_WARN ||
           refuse(from, error);
}

static ssize_t extract(G_GNUC_UNUSED rig_input *outer, void *state, uint8_t *buffer,
                       size_t capacity, GError **error) {
    extractor *from = state;
    la_ssize_t got = archive_read_data(from->archive, buffer, capacity);
    return got >= 0 || refuse(from, error) ? got : -1;
}

typedef struct {
    rig_unpacked_visitor *visit;
    void *context;
    size_t entries;
} walk;

static bool unpack(walk *state, const rig_unpacked *file, GError **error);

/* Goes on into what `decode` makes of the input of `file`, which has the rest of its details. */
static bool unpack_decoded(walk *state, rig_unpacked file, rig_decoder *decode, void *decoding,
                           GError **error) {
    g_auto(rig_input) inner = {0};
    rig_input *outer = file.input;
    file.input = &inner;
    return rig_input_decode(&inner, outer, decode, decoding, error) && unpack(state, &file, error);
}

static bool count_entry(walk *state, GError **error) {
    return ++state->entries <= MAX_ENTRIES ||
           rig_bad_input(error, "it holds more than %d files and folders", MAX_ENTRIES);
}

/* That covers the copies of its own that macOS adds to an archive. */
static bool is_hidden(const char *path) {
    for (const char *part = path; *(part += strspn(part, "/")); part += strcspn(part, "/")) {
        if (*part == '.' && !g_str_has_prefix(part, "./") && !g_str_has_prefix(part, "../"))
            return true;
    }
    return false;
}

static bool visit_link(walk *state, const char *name, const char *description, GError **error) {
    g_auto(rig_input) nothing = {0};
    rig_input_wrap(&nothing, "", 0);
    return state->visit(&(rig_unpacked){&nothing, name, true, description}, state->context, error);
}

/* torch.save writes a zip whose first entry is NAME/data.pkl, and whose others are its own. */
static bool is_saved_by_torch(const extractor *from, const char *name) {
    return g_str_equal(from->packing->name, "zip") && archive_file_count(from->archive) == 1 &&
           g_str_has_suffix(name, "/data.pkl");
}

static bool unpack_members(walk *state, const rig_unpacked *file, extractor *from, GError **error) {
    struct archive_entry *entry = NULL;
    while (count_entry(state, error) && next_entry(from, &entry, error)) {
        if (!entry)
            return rig_input_can_seek(file->input) || rig_input_skip_rest(file->input, error);
        const char *path = archive_entry_pathname(entry);
        path = !path ? "unnamed" : g_str_has_prefix(path, "./") ? path + 2 : path;
        if (is_saved_by_torch(from, path))
            return unpack_decoded(state, *file, extract, from, error);
        bool is_link = archive_entry_filetype(entry) == AE_IFLNK || archive_entry_hardlink(entry);
        if ((archive_entry_filetype(entry) != AE_IFREG && !is_link) || is_hidden(path))
            continue;
        g_autofree char *name = g_build_filename(file->is_member ? file->name : "", path, NULL);
        rig_unpacked member = {file->input, name, true};
        if (!(is_link ? visit_link(state, name, "a link within an archive", error)
                      : unpack_decoded(state, member, extract, from, error)))
            return rig_failed_at(error, "%s: ", path);
    }
    return false;
}

static bool unpack(walk *state, const rig_unpacked *file, GError **error) {
    rig_input *input = file->input;
    if (!rig_input_fill(input, RIG_HEAD_BYTES, error))
        return false;
    if (rig_is_gzip(input->at, rig_input_available(input))) {
        g_auto(rig_gzip) gzip = {0};
        return unpack_decoded(state, *file, rig_gzip_decode, &gzip, error);
    }
    g_auto(extractor) from = {NULL, packing_of(input->at, rig_input_available(input)), input};
    if (!from.packing)
        return state->visit(file, state->context, error);
    if (!start_extracting(&from, error))
        return false;
    if (from.packing->is_archive)
        return unpack_members(state, file, &from, error);
    struct archive_entry *entry = NULL;
    return next_entry(&from, &entry, error) &&
           (entry || rig_bad_input(error, "the file is empty")) &&
           unpack_decoded(state, *file, extract, &from, error);
}

static bool unpack_file(walk *state, const char *path, const char *member, GError **error) {
    if (member && !g_file_test(path, G_FILE_TEST_EXISTS))
        return visit_link(state, member, "a broken link", error);
    g_auto(rig_input) input = {0};
    return rig_input_open(&input, path, error) &&
           unpack(state, &(rig_unpacked){&input, member ? member : path, member != NULL}, error);
}

/* Adds the regular files and broken links below `root`/`folder`, without `root`. Links to folders
 * are left alone, as they can make a loop. */
static bool list_folder(walk *state, const char *root, const char *folder, GPtrArray *names,
                        GError **error) {
    g_autofree char *path = g_build_filename(root, folder, NULL);
    g_autoptr(GDir) listing = g_dir_open(path, 0, NULL);
    if (!listing)
        return rig_bad_input(error, "cannot list %s: %s", path, g_strerror(errno));
    for (const char *entry; (entry = g_dir_read_name(listing));) {
        g_autofree char *name = g_build_filename(folder, entry, NULL);
        g_autofree char *whole = g_build_filename(path, entry, NULL);
        struct stat status;
        if (!count_entry(state, error))
            return false;
        if (is_hidden(name) || lstat(whole, &status) != 0)
            continue;
        if (S_ISDIR(status.st_mode) && !list_folder(state, root, name, names, error))
            return false;
        if (g_file_test(whole, G_FILE_TEST_IS_REGULAR) || !g_file_test(whole, G_FILE_TEST_EXISTS))
            g_ptr_array_add(names, g_steal_pointer(&name));
    }
    return true;
}

static int by_name(const void *a, const void *b) {
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

static bool unpack_folder(walk *state, const char *root, GError **error) {
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    if (!list_folder(state, root, "", names, error))
        return false;
    g_ptr_array_sort(names, by_name);
    for (unsigned i = 0; i < names->len; i++) {
        g_autofree char *path = g_build_filename(root, names->pdata[i], NULL);
        if (!unpack_file(state, path, names->pdata[i], error))
            return rig_failed_at(error, "%s: ", (char *)names->pdata[i]);
    }
    return true;
}

bool rig_unpack_path(const char *path, rig_unpacked_visitor *visit, void *context, GError **error) {
    walk state = {visit, context};
    bool standard = g_str_equal(path, "-");
    return (!standard && g_file_test(path, G_FILE_TEST_IS_DIR)
                ? unpack_folder(&state, path, error)
                : unpack_file(&state, path, NULL, error)) ||
           rig_failed_at(error, "%s: ", rig_input_name(path));
}

bool rig_unpack_input(rig_input *input, const char *name, rig_unpacked_visitor *visit,
                      void *context, GError **error) {
    return unpack(&(walk){visit, context}, &(rig_unpacked){input, name}, error);
}
