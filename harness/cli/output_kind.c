#include "cli/output_kind.h"

#include "trace/content.h"

#include <zlib.h>

/* `text` ends with a NUL, and may hold others. */
typedef struct {
    char text[RIG_HEAD_BYTES + 1];
    size_t length;
} file_head;

static bool search(const file_head *head, const char *pattern, GMatchInfo **match) {
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_RAW | G_REGEX_DOTALL, 0, NULL);
    return g_regex_match_full(regex, head->text, (gssize)head->length, 0, 0, match, NULL);
}

static uint64_t number_in(const GMatchInfo *match, int group) {
    g_autofree char *digits = g_match_info_fetch(match, group);
    return g_ascii_strtoull(digits, NULL, 10);
}

/* We number each device's blocks from 0, and repeat a block's size in bytes where it is freed. */
static bool has_our_csv_rows(const file_head *head) {
    if (search(head, "\n(#|\r?\n|(alloc|free),(?!\\d+,\\d+[,\r\n])[^\n]*\n)", NULL))
        return false;
    g_autoptr(GMatchInfo) row = NULL;
    search(head, "\n(?:alloc|inherit|outside),(\\d+),", &row);
    for (uint64_t next = 0; g_match_info_matches(row); g_match_info_next(row, NULL)) {
        uint64_t id = number_in(row, 1);
        if (id != 0 && id != next)
            return false;
        next = id + 1;
    }
    return true;
}

/* We number buffers from 0, and each one starts after the one before. */
static bool has_our_minimalloc_rows(const file_head *head) {
    if (search(head, "\n(?!\\d+(,\\d+){3,4}\n)[^\n]*\n", NULL))
        return false;
    g_autoptr(GMatchInfo) row = NULL;
    search(head, "\n(\\d+),(\\d+),", &row);
    for (uint64_t id = 0, earliest = 0; g_match_info_matches(row); g_match_info_next(row, NULL)) {
        if (number_in(row, 1) != id++ || number_in(row, 2) < earliest)
            return false;
        earliest = number_in(row, 2) + 1;
    }
    return true;
}

/* JSON is matched whatever its white space, as a baseline may have been through a formatter. */
#define SPACE "\\s*"
#define KEY(name) SPACE "\"" name "\"" SPACE ":" SPACE
#define DOCUMENT(command)                                                                          \
    "^" SPACE                                                                                      \
    "\\{(" KEY("schema") "\\d+,)?" KEY("context") "\\{[^{]*" KEY("command") "\"" command           \
                                                                            "\"[^{]*" KEY("host")
#define RMM_ROW "\\d\\d:\\d\\d:\\d\\d\\.\\d{6},[a-z ]+,0x[0-9a-f]+,\\d+,(0|0x[1-9a-f][0-9a-f]*)\n"

static const struct {
    const char *description;
    const char *opening; /* A regular expression. */
    const char *format;  /* For a trace, the name of its format. */
    bool (*confirms)(const file_head *head);
} kinds[RIG_OUTPUT_KINDS] = {
    [RIG_OUTPUT_COMPARISON] = {"the JSON of allocrig compare", DOCUMENT("compare")},
    [RIG_OUTPUT_RESULTS] = {"a result file of allocrig", DOCUMENT("[a-z-]+")},
    [RIG_OUTPUT_PAGE] = {"a page of allocrig report",
                         "^<!doctype html>.{0,999}<title>allocrig report</title>"},
    [RIG_OUTPUT_MARKDOWN] = {"a comment from allocrig compare", "^### allocrig: "},
    [RIG_OUTPUT_JUNIT] = {"JUnit XML from allocrig compare",
                          "^<\\?xml[^>]*>\\s*<testsuites>\\s*<testsuite name=\"allocrig\""},
    [RIG_OUTPUT_GITHUB_ACTION] = {"input for github-action-benchmark",
                                  "^\\[(\\]\n$|\\{" KEY("name") "[^\n]*" KEY("unit") ")"},
    [RIG_OUTPUT_BENCHER] = {"input for Bencher",
                            "^\\{\n(\\}\n$|\t\"[^\n]*\\{" KEY("[a-z0-9-]+") "\\{" KEY("value") ")"},
    [RIG_OUTPUT_GBENCH] = {"a report of Google Benchmark",
                           "^(\\{" KEY("context") "\\{" KEY("date") "|name,iterations,real_time,"
                                                                    "|-+\nBenchmark +Time )"},
    /* Python's pickler gives the dictionary the first place in its memo, not the first key. */
    [RIG_OUTPUT_EXPORT] =
        {"a replay that allocrig exported",
         "^(\\x80\\x02\\}\\(X\\x0d\\x00{3}device_tracesr\\x00{4}\\]\\("
         "|\\{\"traceEvents\":\\[\n(\n\\]\\}|[^\n]* \\(simulated\\)\"\\}\\},?)\n)"},
    [RIG_OUTPUT_RIG] = {"a .rig trace", NULL, "rig"},
    [RIG_OUTPUT_CSV] = {"a CSV trace that allocrig wrote", "^op,id,bytes[a-z_,]*\r?\n", "csv",
                        has_our_csv_rows},
    /* RMM never writes thread 0, or our made-up first address at midnight. Where we write real
     * threads, the header alone ends with a return. */
    [RIG_OUTPUT_RMM] = {"an RMM log that allocrig wrote",
                        "^Thread,Time,Action,Pointer,Size,Stream((\n0|\r\n\\d+)," RMM_ROW "|\r?\n$"
                        "|\n\\d+,00:00:00\\.0{6},allocate,0x100000000,)",
                        "rmm"},
    [RIG_OUTPUT_MINIMALLOC] = {"a MiniMalloc problem that allocrig wrote",
                               "^id,lower,upper,size(,alignment)?\n", "minimalloc",
                               has_our_minimalloc_rows},
};

rig_output_kind rig_output_kind_of_format(const rig_format *format) {
    for (rig_output_kind kind = 0; kind < RIG_OUTPUT_KINDS; kind++) {
        if (g_strcmp0(kinds[kind].format, format->name) == 0)
            return kind;
    }
    g_return_val_if_reached(RIG_OUTPUT_OTHER);
}

static rig_output_kind kind_of(const file_head *head, const rig_content *content) {
    for (rig_output_kind kind = 0; kind < RIG_OUTPUT_KINDS; kind++) {
        if (kinds[kind].opening && search(head, kinds[kind].opening, NULL) &&
            (!kinds[kind].confirms || kinds[kind].confirms(head)))
            return kind;
    }
    return content->format == &rig_rig_format ? RIG_OUTPUT_RIG : RIG_OUTPUT_OTHER;
}

/* Not through base/unpack.h, which also opens archives: replacing one would lose its other files.
 */
static bool read_head(const char *path, file_head *head) {
    gzFile file = gzopen(path, "rbe");
    if (!file)
        return false;
    int length = gzread(file, head->text, RIG_HEAD_BYTES);
    gzclose(file);
    head->length = (size_t)MAX(length, 0);
    return length >= 0;
}

rig_output_kind rig_identify_file(const char *path, char **description) {
    g_autofree file_head *head = g_new0(file_head, 1);
    if (!read_head(path, head)) {
        *description = g_strdup("a file that cannot be read");
        return RIG_OUTPUT_OTHER;
    }
    rig_content content = rig_identify((const uint8_t *)head->text, head->length);
    rig_output_kind kind = kind_of(head, &content);
    /* Without these words, it would seem that a log may not replace a log. */
    const char *author = content.kind == RIG_CONTENT_TRACE ? " that allocrig did not write" : "";
    *description = kind == RIG_OUTPUT_OTHER ? g_strconcat(content.description, author, NULL)
                                            : g_strdup(kinds[kind].description);
    return kind;
}
