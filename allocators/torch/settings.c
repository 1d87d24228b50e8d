#include "settings.h"

#include "../parts/policy.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define OWN_SEGMENT_BYTES (10 * RIG_MIB)
#define MAX_MIB 1e12

enum {
    RELEASE = TORCH_RELEASE_OPTION,
    EXPANDABLE,
    RESERVE,
    MAX_SPLIT,
    MAX_ROUNDING,
    LARGE_SEGMENT,
    DIVISIONS,
    COLLECT_THRESHOLD,
    MEMORY_FRACTION,
    REJECTS,
    BACKEND,
};

enum { BACKEND_NATIVE, BACKEND_ASYNC };
static const char *const backends[] = {"native", "cudaMallocAsync", NULL};

#define INERT(name, type)                                                                          \
    { name, type, .help = "does not change placement", .inert = true }

const rig_option torch_options[] = {
    [RELEASE] = {"release", RIG_OPTION_TEXT, NULL,
                 "the PyTorch to follow (default: --torch, the trace's, or the newest)"},
    [EXPANDABLE] = {"expandable_segments", RIG_OPTION_FLAG, "False",
                    "map pages into one growing range per pool"},
    [RESERVE] = {"expandable_segments_reserve", RIG_OPTION_TEXT, NULL,
                 "the size of each such range: 40G, or a share of the device (default: 9/8)"},
    [MAX_SPLIT] = {"max_split_size_mb", RIG_OPTION_COUNT, NULL,
                   "never split blocks of this size or more", 11, MAX_MIB},
    [MAX_ROUNDING] = {"max_non_split_rounding_mb", RIG_OPTION_COUNT, NULL,
                      "how much too large an unsplit block may be (default: a large segment)", 11,
                      MAX_MIB},
    [LARGE_SEGMENT] = {"large_segment_size_mb", RIG_OPTION_COUNT, "20",
                       "the segment for requests of 1 to 10 MiB, and the large page", 11, MAX_MIB},
    [DIVISIONS] = {"roundup_power2_divisions", RIG_OPTION_TEXT, NULL,
                   "size classes per power of two: 4, or a list such as [64:2,>:8]"},
    [COLLECT_THRESHOLD] = {"garbage_collection_threshold", RIG_OPTION_RATIO, NULL,
                           "release idle segments above this share of the cap", 0, 1},
    [MEMORY_FRACTION] = {"per_process_memory_fraction", RIG_OPTION_RATIO, "1",
                         "cap reserved memory at this share of the device", 0, 1},
    [REJECTS] = {"throw_on_cudamalloc_oom", RIG_OPTION_FLAG, "False",
                 "fail at once, with no flush, where a segment would overfill the device"},
    [BACKEND] = {"backend", RIG_OPTION_TEXT, "native", "only native is modelled",
                 .choices = backends},
    {"expandable_segments_reserve_by_class", RIG_OPTION_TEXT,
     .help = "only for streams that C++ code gives a class, which no trace shows", .inert = true},
    INERT("graph_capture_record_stream_reuse", RIG_OPTION_FLAG),
    INERT("pinned_free_catch_all", RIG_OPTION_FLAG),
    INERT("pinned_max_cached_size_mb", RIG_OPTION_COUNT),
    INERT("pinned_max_round_threshold_mb", RIG_OPTION_COUNT),
    INERT("pinned_num_register_threads", RIG_OPTION_COUNT),
    INERT("pinned_reserve_segment_size_mb", RIG_OPTION_COUNT),
    INERT("pinned_use_background_threads", RIG_OPTION_FLAG),
    INERT("pinned_use_cuda_host_register", RIG_OPTION_FLAG),
    INERT("pinned_use_hip_host_register", RIG_OPTION_FLAG),
    INERT("release_lock_on_cudamalloc", RIG_OPTION_FLAG),
    INERT("release_lock_on_hipmalloc", RIG_OPTION_FLAG),
    {0},
};

static unsigned division_slot(uint64_t mib) {
    unsigned slot = rig_floor_log2(mib | 1);
    return slot < TORCH_DIVISION_SLOTS ? slot : TORCH_DIVISION_SLOTS - 1;
}

/* Each of these two consumes what it names, with the spaces before it, if that comes next. */
static bool accept(const char **text, char wanted) {
    *text += strspn(*text, " ");
    if (**text != wanted)
        return false;
    ++*text;
    return true;
}

static bool accept_power_of_two_or_zero(const char **text, uint64_t *number) {
    *text += strspn(*text, " ");
    size_t digits = strspn(*text, "0123456789");
    *number = strtoull(*text, NULL, 10);
    *text += digits;
    return digits > 0 && digits < 10 && (*number & (*number - 1)) == 0;
}

static void fill_slots(uint64_t *divisions, unsigned first, unsigned end, uint64_t count) {
    while (first < end)
        divisions[first++] = count;
}

static bool read_divisions(torch_settings *settings, const char *text) {
    uint64_t *divisions = settings->divisions;
    uint64_t count = 0;
    if (!accept(&text, '[')) {
        bool valid = accept_power_of_two_or_zero(&text, &count) && count > 0;
        fill_slots(divisions, 0, TORCH_DIVISION_SLOTS, count);
        return valid && !*text;
    }
    unsigned slot = 0;
    bool first = true;
    do {
        uint64_t mib = 0;
        bool above = accept(&text, '>');
        if (!(above || (accept_power_of_two_or_zero(&text, &mib) && mib > 0)) ||
            !accept(&text, ':') || !accept_power_of_two_or_zero(&text, &count) ||
            (count == 0 && torch_has_quirk(settings, TORCH_ONE_DIVISION_IS_RAW)))
            return false;
        if (above) {
            fill_slots(divisions, slot + !torch_has_quirk(settings, TORCH_ABOVE_IS_INCLUSIVE),
                       TORCH_DIVISION_SLOTS, count);
        } else {
            slot = division_slot(mib);
            fill_slots(divisions, first ? 0 : slot, slot + 1, count);
            first = false;
        }
    } while (accept(&text, ','));
    return accept(&text, ']') && !*text;
}

/* Reads "0.5" or "40G". */
static bool read_reserve(torch_settings *settings, const char *text) {
    char *end = NULL;
    settings->reserve = strtod(text, &end);
    settings->reserve_in_gib = *end == 'G' || *end == 'g';
    return settings->reserve > 0 && isfinite(settings->reserve) && !end[settings->reserve_in_gib];
}

/* Returns the given option that came in last, or NULL. */
static const char *newest_option(const rig_value *values) {
    const char *newest = NULL;
    for (size_t i = RELEASE + 1; torch_options[i].name; i++) {
        const char *name = torch_options[i].name;
        if (values[i].given && (!newest || torch_option_since(name) > torch_option_since(newest)))
            newest = name;
    }
    return newest;
}

static rig_status read_release(const rig_value *values, unsigned *release, rig_message *why) {
    *release = values[RELEASE].given ? torch_release_parse(values[RELEASE].text) : TORCH_NEWEST;
    if (!*release)
        return rig_refuse(why, "release takes a PyTorch version such as 2.4");
    const char *newest = newest_option(values);
    unsigned needed = newest ? torch_option_since(newest) : 0;
    if (needed <= *release)
        return RIG_OK;
    snprintf(why->text, sizeof why->text, "%s needs PyTorch %s or later, not %s", newest,
             torch_release_name(needed).text, torch_release_name(*release).text);
    return RIG_INVALID;
}

static rig_status check_sizes(const torch_settings *settings, const rig_value *values,
                              rig_message *why) {
    uint64_t least_bytes = settings->max_split_bytes;
    if (values[MAX_ROUNDING].given)
        least_bytes = rig_min(least_bytes, settings->max_rounding_bytes);
    if (least_bytes < settings->large_segment_bytes)
        return rig_refuse(why, "max_split_size_mb and max_non_split_rounding_mb must be at least "
                               "large_segment_size_mb (20 by default)");
    if (least_bytes == settings->large_segment_bytes &&
        torch_has_quirk(settings, TORCH_SIZES_EXCEED_SEGMENT))
        return rig_refuse(why, "in this release of PyTorch, max_split_size_mb and "
                               "max_non_split_rounding_mb must be above 20");
    if (settings->expandable && settings->large_segment_bytes % TORCH_SMALL_SEGMENT_BYTES)
        return rig_refuse(why, "with expandable_segments, large_segment_size_mb must be even: the "
                               "driver maps memory in steps of 2 MiB");
    return RIG_OK;
}

rig_status torch_settings_read(torch_settings *settings, const rig_value *values,
                               rig_message *why) {
    unsigned release = 0;
    rig_status status = read_release(values, &release, why);
    if (status != RIG_OK)
        return status;
    const rig_value *rounding = &values[values[MAX_ROUNDING].given ? MAX_ROUNDING : LARGE_SEGMENT];
    *settings = (torch_settings){
        .rules = torch_rules_of(release),
        .expandable = values[EXPANDABLE].flag,
        .rejects = values[REJECTS].flag,
        .max_split_bytes =
            values[MAX_SPLIT].given ? values[MAX_SPLIT].number * RIG_MIB : RIG_UNLIMITED,
        .max_rounding_bytes = rounding->number * RIG_MIB,
        .large_segment_bytes = values[LARGE_SEGMENT].number * RIG_MIB,
        .collect_threshold = values[COLLECT_THRESHOLD].ratio,
        .memory_fraction = values[MEMORY_FRACTION].ratio,
    };
    if (values[BACKEND].choice == BACKEND_ASYNC)
        return rig_refuse(why,
                          "backend:cudaMallocAsync is the driver's own pool, which needs the cuda "
                          "target: use -a cuda-async -t cuda");
    if (values[COLLECT_THRESHOLD].given &&
        (settings->collect_threshold <= 0 || settings->collect_threshold >= 1))
        return rig_refuse(why, "garbage_collection_threshold must be above 0 and below 1");
    if (values[RESERVE].given && !read_reserve(settings, values[RESERVE].text))
        return rig_refuse(why, "expandable_segments_reserve takes a share of the device such as "
                               "0.5, or a size such as 40G");
    if (values[DIVISIONS].given && !read_divisions(settings, values[DIVISIONS].text))
        return rig_refuse(why,
                          "roundup_power2_divisions takes a power of two, or a list of powers of "
                          "two such as [256:1,512:2,>:8]");
    for (unsigned i = 0; i < TORCH_DIVISION_SLOTS; i++)
        settings->divided |=
            settings->divisions[i] > !torch_has_quirk(settings, TORCH_ONE_DIVISION_IS_RAW);
    return check_sizes(settings, values, why);
}

uint64_t torch_divided_bytes(const torch_settings *settings, uint64_t bytes) {
    uint64_t divisions = settings->divisions[division_slot(bytes / RIG_MIB)];
    if (divisions == 1 && torch_has_quirk(settings, TORCH_ONE_DIVISION_IS_RAW))
        return rig_max(bytes, TORCH_MIN_BLOCK_BYTES);
    if (divisions <= 1 || bytes <= TORCH_MIN_BLOCK_BYTES * divisions)
        return rig_round_up(bytes, TORCH_MIN_BLOCK_BYTES);
    uint64_t step = UINT64_C(1) << (rig_floor_log2(bytes) - rig_floor_log2(divisions));
    return rig_align_up(bytes, step);
}

uint64_t torch_segment_bytes(const torch_settings *settings, uint64_t block_bytes) {
    if (block_bytes <= TORCH_SMALL_REQUEST_BYTES)
        return TORCH_SMALL_SEGMENT_BYTES;
    if (block_bytes < OWN_SEGMENT_BYTES)
        return settings->large_segment_bytes;
    return rig_round_up(block_bytes, 2 * RIG_MIB);
}

uint64_t torch_range_bytes(const torch_settings *settings, uint64_t device_bytes,
                           uint64_t page_bytes) {
    uint64_t bytes = device_bytes + device_bytes / 8;
    double wanted_bytes =
        settings->reserve * (double)(settings->reserve_in_gib ? RIG_GIB : device_bytes);
    if (settings->reserve > 0 && wanted_bytes < (double)bytes)
        bytes = (uint64_t)wanted_bytes;
    return rig_round_up(bytes, page_bytes);
}
