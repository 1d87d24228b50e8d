#include "bench/plan.h"

#include "base/isolate.h"
#include "target/device.h"

enum { MAX_THREADS = 1024 };

static void clear_venue(void *pointer) {
    rig_venue *venue = pointer;
    g_clear_pointer(&venue->allocators, g_ptr_array_unref);
    g_clear_pointer(&venue->target, rig_target_spec_free);
    g_free(venue->absence);
}

static bool open_device(void *target, void *unused, GError **error) {
    (void)unused;
    rig_device_setup setup = {target, 0, RIG_UNLIMITED, RIG_UNLIMITED};
    g_autoptr(rig_device) device = rig_device_open(&setup, error);
    return device != NULL;
}

/* In a child, because a driver that has started does not survive a later fork. */
static bool check_present(rig_target_spec *target, GError **error) {
    rig_isolation isolation = {open_device, target};
    rig_ending ending;
    return target->driver->simulated ||
           (rig_isolate(&isolation, &ending, error) &&
            (ending.kind == RIG_FINISHED ||
             rig_bad_environment(error, "target %s: while opening, it %s", target->text,
                                 ending.text)));
}

static bool resolve(const rig_suite *suite, const rig_suite_target *entry, rig_venue *venue,
                    GError **error) {
    static const char *const usual[] = {"torch", "torch,expandable_segments:True", NULL};
    venue->target = rig_target_spec_parse(entry->text, error);
    if (!venue->target || !check_present(venue->target, error))
        return false;
    const GPtrArray *named = entry->allocators->len ? entry->allocators : suite->allocators;
    g_autofree const char **texts = g_new0(const char *, named->len + 1);
    for (unsigned i = 0; i < named->len; i++)
        texts[i] = named->pdata[i];
    venue->allocators = rig_allocator_specs_parse(named->len ? texts : usual, venue->target, error);
    return venue->allocators != NULL;
}

static bool add_venue(rig_plan *plan, const rig_suite *suite, const rig_suite_target *entry,
                      GError **error) {
    rig_venue venue = {0};
    g_autoptr(GError) failure = NULL;
    if (!resolve(suite, entry, &venue, &failure) && entry->optional &&
        g_error_matches(failure, RIG_ERROR, RIG_ERROR_ENVIRONMENT))
        venue.absence = g_strdup_printf("%s is left out: %s", entry->text, failure->message);
    else if (failure)
        g_propagate_error(error, g_steal_pointer(&failure));
    g_array_append_val(plan->venues, venue);
    return venue.allocators || venue.absence;
}

/* A list stands for itself, and one number for the powers of two up to it, and then it. */
static bool parse_threads(const char *text, GArray *counts, GError **error) {
    g_auto(GStrv) parts = g_strsplit(*text ? text : " ", ",", -1);
    for (char **part = parts; *part; part++) {
        uint64_t number = 0;
        unsigned least = counts->len ? g_array_index(counts, unsigned, counts->len - 1) + 1 : 1;
        if (least > MAX_THREADS ||
            !g_ascii_string_to_unsigned(g_strstrip(*part), 10, least, MAX_THREADS, &number, NULL))
            return rig_bad_input(error,
                                 "threads: '%s' is not a number from 1 to %d, or a rising "
                                 "list such as 1,2,6",
                                 text, MAX_THREADS);
        unsigned count = (unsigned)number;
        for (unsigned fewer = 1; !parts[1] && fewer < count; fewer *= 2)
            g_array_append_val(counts, fewer);
        g_array_append_val(counts, count);
    }
    return true;
}

rig_plan *rig_plan_new(const rig_suite *suite, GError **error) {
    g_autoptr(rig_plan) plan = g_new(rig_plan, 1);
    plan->venues = g_array_new(false, false, sizeof(rig_venue));
    g_array_set_clear_func(plan->venues, clear_venue);
    plan->thread_counts = g_array_new(false, false, sizeof(unsigned));
    if (suite->threads && !parse_threads(suite->threads, plan->thread_counts, error))
        return NULL;
    for (unsigned i = 0; i < suite->targets->len; i++) {
        if (!add_venue(plan, suite, &g_array_index(suite->targets, rig_suite_target, i), error))
            return NULL;
    }
    return g_steal_pointer(&plan);
}

void rig_plan_free(rig_plan *plan) {
    g_array_unref(plan->venues);
    g_array_unref(plan->thread_counts);
    g_free(plan);
}
