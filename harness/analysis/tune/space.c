#include "analysis/tune/space.h"

#include "base/options.h"
#include "torch/settings.h"

enum { MAX_VALUES = 8 };

typedef enum { EXPANDABLE, SEGMENT, SPLIT, ROUNDING, DIVISIONS, COLLECT, AXES } axis_name;

typedef struct {
    const char *option;
    const char *values[MAX_VALUES + 1];
} axis;

static const axis axes[AXES] = {
    [EXPANDABLE] = {"expandable_segments", {"True"}},
    [SEGMENT] = {"large_segment_size_mb", {"12", "32", "64", "128"}},
    [SPLIT] = {"max_split_size_mb", {"32", "64", "128", "256", "512", "1024", "2048"}},
    [ROUNDING] = {"max_non_split_rounding_mb", {"64", "256", "1024"}},
    [DIVISIONS] = {"roundup_power2_divisions",
                   {"2", "4", "8", "16", "32", "[16:1,64:2,256:4,>:8]", "[64:1,>:8]"}},
    [COLLECT] = {"garbage_collection_threshold", {"0.6", "0.8"}},
};

static uint64_t number_of(const char *value, uint64_t otherwise) {
    return value ? g_ascii_strtoull(value, NULL, 10) : otherwise;
}

/* Leaves out what PyTorch refuses, and options that the others leave without effect. */
static bool is_worth_trying(const char *const *chosen, const rig_search_space *space) {
    for (size_t i = 0; i < AXES; i++) {
        if (chosen[i] && space->release < torch_option_since(axes[i].option))
            return false;
    }
    uint64_t segment_mib = number_of(chosen[SEGMENT], 20);
    /* Small requests never meet the large pool, and rounding at most doubles a request. */
    uint64_t largest_mib = rig_round_up(space->largest_request_bytes, RIG_MIB) / RIG_MIB;
    if ((chosen[SEGMENT] && largest_mib <= 1) || number_of(chosen[SPLIT], 0) > 2 * largest_mib)
        return false;
    /* Each list has a 1, under which the oldest releases hand out misaligned blocks. */
    bool list = chosen[DIVISIONS] && chosen[DIVISIONS][0] == '[';
    return number_of(chosen[SPLIT], UINT64_MAX) > segment_mib &&
           number_of(chosen[ROUNDING], UINT64_MAX) > segment_mib &&
           (chosen[SPLIT] || !chosen[ROUNDING]) &&
           (!list || !(torch_rules_of(space->release).quirks & TORCH_ONE_DIVISION_IS_RAW)) &&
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

unsigned rig_release_needed(const char *conf, unsigned release) {
    g_auto(rig_settings) settings = {0};
    rig_settings_parse(&settings, torch_options, conf, true, NULL);
    unsigned needed = 0;
    for (size_t i = 0; torch_options[i].name; i++) {
        if (settings.values[i].given)
            needed = MAX(needed, torch_option_since(torch_options[i].name));
    }
    if (strchr(conf, '>')) {
        const unsigned list_quirks = TORCH_ONE_DIVISION_IS_RAW | TORCH_ABOVE_IS_INCLUSIVE;
        while (needed < release &&
               (torch_rules_of(needed).quirks ^ torch_rules_of(release).quirks) & list_quirks)
            needed++;
    }
    return needed;
}
