/* Each row was checked against that release's own library, by the differential test and by the
 * test of the parsers. The options from before 2.1 are dated by PyTorch's source. */
#include "releases.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* Each row holds from its release on. */
static const struct {
    unsigned since;
    torch_ties ties;
    unsigned ended_quirks;
} changes[] = {
    {TORCH_RELEASE(2, 4), TORCH_LOWEST_ADDRESS, TORCH_ONE_DIVISION_IS_RAW},
    {TORCH_RELEASE(2, 5), TORCH_LOWEST_ADDRESS, TORCH_POOLS_DO_NOT_EXPAND},
    {TORCH_RELEASE(2, 10), TORCH_LOWEST_ADDRESS,
     TORCH_ABOVE_IS_INCLUSIVE | TORCH_SIZES_EXCEED_SEGMENT | TORCH_WHOLE_DEVICE_IS_CAP},
    {TORCH_RELEASE(2, 12), TORCH_OLDEST_BLOCK},
    {TORCH_RELEASE(2, 13), TORCH_OLDEST_SEGMENT, TORCH_POOLS_ARE_CAPTURES},
};

static const struct {
    unsigned since;
    const char *name;
} options[] = {
    {TORCH_RELEASE(1, 10), "max_split_size_mb"},
    {TORCH_RELEASE(1, 12), "garbage_collection_threshold"},
    {TORCH_RELEASE(1, 12), "roundup_power2_divisions"},
    {TORCH_RELEASE(2, 0), "backend"},
    {TORCH_RELEASE(2, 1), "expandable_segments"},
    {TORCH_RELEASE(2, 2), "pinned_num_register_threads"},
    {TORCH_RELEASE(2, 2), "pinned_use_cuda_host_register"},
    {TORCH_RELEASE(2, 2), "release_lock_on_cudamalloc"},
    {TORCH_RELEASE(2, 2), "pinned_use_hip_host_register"},
    {TORCH_RELEASE(2, 2), "release_lock_on_hipmalloc"},
    {TORCH_RELEASE(2, 6), "max_non_split_rounding_mb"},
    {TORCH_RELEASE(2, 6), "pinned_use_background_threads"},
    {TORCH_RELEASE(2, 9), "graph_capture_record_stream_reuse"},
    {TORCH_RELEASE(2, 10), "per_process_memory_fraction"},
    {TORCH_RELEASE(2, 10), "pinned_reserve_segment_size_mb"},
    {TORCH_RELEASE(2, 11), "large_segment_size_mb"},
    {TORCH_RELEASE(2, 12), "pinned_free_catch_all"},
    {TORCH_RELEASE(2, 12), "throw_on_cudamalloc_oom"},
    {TORCH_RELEASE(2, 13), "pinned_max_cached_size_mb"},
    {TORCH_RELEASE(2, 13), "pinned_max_round_threshold_mb"},
    {TORCH_RELEASE(2, 15), "expandable_segments_reserve"},
    {TORCH_RELEASE(2, 15), "expandable_segments_reserve_by_class"},
};

torch_rules torch_rules_of(unsigned release) {
    torch_rules rules = {TORCH_LOWEST_ADDRESS};
    for (size_t i = 0; i < COUNT(changes); i++) {
        if (changes[i].since <= release)
            rules.ties = changes[i].ties;
        else
            rules.quirks |= changes[i].ended_quirks;
    }
    return rules;
}

unsigned torch_option_since(const char *name) {
    for (size_t i = 0; i < COUNT(options); i++) {
        if (strcmp(options[i].name, name) == 0)
            return options[i].since;
    }
    return 0;
}

/* Consumes a number of one or two digits. */
static bool accept_part(const char **text, unsigned *number) {
    size_t digits = strspn(*text, "0123456789");
    *number = (unsigned)strtoul(*text, NULL, 10);
    *text += digits;
    return digits == 1 || digits == 2;
}

unsigned torch_release_parse(const char *text) {
    unsigned major = 0;
    unsigned minor = 0;
    text += *text == 'v';
    if (!accept_part(&text, &major) || major == 0 || *text++ != '.' || !accept_part(&text, &minor))
        return 0;
    return *text == '\0' || *text == '.' || *text == '+' ? TORCH_RELEASE(major, minor) : 0;
}

torch_release_text torch_release_name(unsigned release) {
    torch_release_text name;
    snprintf(name.text, sizeof name.text, "%u.%u", release / 100, release % 100);
    return name;
}
