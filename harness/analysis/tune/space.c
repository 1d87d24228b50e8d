#include "analysis/tune/space.h"

#include "analysis/tune/tuning.h"

enum { MAX_VALUES = 8 };

typedef enum { EXPANDABLE, SEGMENT, SPLIT, ROUNDING, DIVISIONS, COLLECT, AXES } axis_name;

typedef struct {
    const char *option;
    unsigned since; /* The first release that has it. */
    const char *values[MAX_VALUES + 1];
} axis;

static const axis axes[AXES] = {
    [EXPANDABLE] = {"expandable_segments", RIG_TORCH_VERSION(2, 1), {"True"}},
    [SEGMENT] = {"large_segment_size_mb", RIG_TORCH_VERSION(2, 11), {"12", "32", "64", "128"}},
    [SPLIT] = {"max_split_size_mb",
               RIG_TORCH_VERSION(1, 10),
               {"32", "64", "128", "256", "512", "1024", "2048"}},
    [ROUNDING] = {"max_non_split_rounding_mb", RIG_TORCH_VERSION(2, 6), {"64", "256", "1024"}},
    [DIVISIONS] = {"roundup_power2_divisions",
                   RIG_TORCH_VERSION(1, 12),
                   {"2", "4", "8", "16", "32", "[16:1,64:2,256:4,>:8]", "[64:1,>:8]"}},
    [COLLECT] = {"garbage_collection_threshold", RIG_TORCH_VERSION(1, 12), {"0.6", "0.8"}},
};

/* Lists came in with 2.0, but before this release their `>` also covered the key before it. */
#define LISTS_AS_MODELLED RIG_TORCH_VERSION(2, 10)

static uint64_t number_of(const char *value, uint64_t otherwise) {
    return value ? g_ascii_strtoull(value, NULL, 10) : otherwise;
}

/* Leaves out what PyTorch refuses, and options that the others leave without effect. */
static bool is_worth_trying(const char *const *chosen, const rig_search_space *space) {
    for (size_t i = 0; i < AXES; i++) {
        if (chosen[i] && space->torch_version < axes[i].since)
            return false;
    }
    uint64_t segment_mib = number_of(chosen[SEGMENT], 20);
    /* Small requests never meet the large pool, and rounding at most doubles a request. */
    uint64_t largest_mib = rig_round_up(space->largest_request_bytes, RIG_MIB) / RIG_MIB;
    if ((chosen[SEGMENT] && largest_mib <= 1) || number_of(chosen[SPLIT], 0) > 2 * largest_mib)
        return false;
    bool list = chosen[DIVISIONS] && chosen[DIVISIONS][0] == '[';
    return number_of(chosen[SPLIT], UINT64_MAX) > segment_mib &&
           number_of(chosen[ROUNDING], UINT64_MAX) > segment_mib &&
           (chosen[SPLIT] || !chosen[ROUNDING]) &&
           (!list || space->torch_version >= LISTS_AS_MODELLED) &&
           !(chosen[EXPANDABLE] && (chosen[SPLIT] || chosen[COLLECT])) &&
           (!chosen[COLLECT] || (space->capped && !chosen[SEGMENT] && !chosen[ROUNDING]));
}

static char *spell(const char *const *chosen) {
    GString *conf = g_string_new(NULL);
    for (size_t i = 0; i < AXES; i++) {
        if (chosen[i])
            g_string_append_printf(conf, "%s%s:%s", conf->len ? "," : "", axes[i].option,
                                   chosen[i]);
    }
    return g_string_free(conf, false);
}

GPtrArray *rig_settings_to_try(const rig_search_space *space) {
    GPtrArray *confs = g_ptr_array_new_with_free_func(g_free);
    const char *chosen[AXES] = {0};
    size_t next_values[AXES] = {0};
    /* An odometer, in which each wheel runs from "not given" through its values. */
    for (size_t wheel = 0; wheel < AXES;) {
        if (is_worth_trying(chosen, space))
            g_ptr_array_add(confs, spell(chosen));
        for (wheel = 0; wheel < AXES; wheel++) {
            chosen[wheel] = axes[wheel].values[next_values[wheel]++];
            if (chosen[wheel])
                break;
            next_values[wheel] = 0;
        }
    }
    return confs;
}

bool rig_parse_torch_version(const char *text, unsigned *version, GError **error) {
    g_auto(GStrv) parts = g_strsplit_set(text + (*text == 'v'), ".+", 3);
    uint64_t major = 0;
    uint64_t minor = 0;
    if (g_strv_length(parts) < 2 ||
        !g_ascii_string_to_unsigned(parts[0], 10, 1, 99, &major, NULL) ||
        !g_ascii_string_to_unsigned(parts[1], 10, 0, 99, &minor, NULL))
        return rig_bad_input(error, "'%s' is not a PyTorch version such as 2.4", text);
    *version = RIG_TORCH_VERSION((unsigned)major, (unsigned)minor);
    return true;
}
