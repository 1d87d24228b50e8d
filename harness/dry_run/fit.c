#include "dry_run/fit.h"

#include "record/launch.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

enum { QUOTED_BYTES = 2000 };

void rig_fit_result_clear(rig_fit_result *result) {
    rig_array_clear(&result->tries);
    rig_dry_run_result_clear(&result->run);
}

static char **command_with(const char *const *command, const char *value) {
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    for (; *command; command++) {
        g_autoptr(GString) word = g_string_new(*command);
        g_string_replace(word, RIG_FIT_PLACEHOLDER, value, 0);
        g_strv_builder_add(words, word->str);
    }
    return g_strv_builder_end(words);
}

static void quote_last_output(int log, GError **error) {
    char text[QUOTED_BYTES + 1] = "";
    off_t start = MAX(lseek(log, 0, SEEK_END) - QUOTED_BYTES, 0);
    if (!error || pread(log, text, QUOTED_BYTES, start) <= 0)
        return;
    char *whole_lines = start && strchr(text, '\n') ? strchr(text, '\n') + 1 : text;
    char *message =
        g_strdup_printf("%s\nIts last output:\n%s", (*error)->message, g_strchomp(whole_lines));
    g_free((*error)->message);
    (*error)->message = message;
}

static bool run_with(const rig_dry_run_setup *setup, const char *const *command, uint64_t value,
                     rig_dry_run_result *run, GError **error) {
    int log = memfd_create("output", MFD_CLOEXEC);
    if (log < 0)
        return rig_bad_environment(error, "cannot keep the command's output: %s",
                                   g_strerror(errno));
    rig_dry_run_setup quiet = *setup;
    quiet.output_fd = quiet.error_fd = log;
    g_autofree char *text = g_strdup_printf("%" G_GUINT64_FORMAT, value);
    g_auto(GStrv) words = command_with(command, text);
    bool done =
        rig_dry_run(&quiet, (const char *const *)words, run, error) &&
        (!run->failed ||
         rig_bad_input(error, "the command failed with status %d, and not for lack of GPU memory",
                       run->status));
    if (rig_launch_was_interrupted()) {
        g_clear_error(error);
        done = rig_bad_input(error, "the search was interrupted");
    } else if (!done) {
        g_prefix_error(error, "with %s: ", text);
        quote_last_output(log, error);
    }
    close(log);
    return done;
}

static rig_try summarize(const rig_dry_run_result *run, uint64_t value) {
    rig_try made = {value};
    const rig_gpu_use *fullest = run->uses->pdata[0];
    bool is_crowded = false;
    for (unsigned i = 0; i < run->uses->len; i++) {
        const rig_gpu_use *use = run->uses->pdata[i];
        fullest = use->peak_used_bytes > fullest->peak_used_bytes ? use : fullest;
        made.out_of_memory |= use->out_of_memory;
        is_crowded |= use->crowded;
        /* A process that was ended because another ran out says nothing against that. */
        if (!use->cut_short)
            made.certainty = MAX(made.certainty, use->certainty);
    }
    made.out_of_memory |= is_crowded;
    made.peak_live_bytes = fullest->trace->summary.peak_live_bytes;
    made.peak_requested_bytes = fullest->trace->recording.peak_requested_bytes;
    made.peak_reserved_bytes = fullest->trace->recording.peak_reserved_bytes;
    made.peak_used_bytes = fullest->peak_used_bytes;
    return made;
}

static int by_value(const void *a, const void *b) {
    return rig_compare(((const rig_try *)a)->value, ((const rig_try *)b)->value);
}

bool rig_find_fit(const rig_dry_run_setup *setup, const char *const *command, uint64_t low,
                  uint64_t high, rig_try_listener *listener, rig_fit_result *result,
                  GError **error) {
    rig_certainty certainties[2] = {RIG_EXACT, RIG_EXACT}; /* Of the last to fit, and not to. */
    result->largest = RIG_UNKNOWN;
    for (uint64_t end = high + 1; low < end;) {
        uint64_t value = low + (end - low) / 2;
        g_auto(rig_dry_run_result) run = {0};
        if (!run_with(setup, command, value, &run, error))
            return false;
        rig_try made = summarize(&run, value);
        if (!rig_array_push(&result->tries, made))
            return rig_no_memory(error);
        listener(&made);
        certainties[made.out_of_memory] = made.certainty;
        if (made.out_of_memory) {
            end = value;
        } else {
            result->largest = value;
            low = value + 1;
        }
        if (!made.out_of_memory || result->largest == RIG_UNKNOWN) {
            rig_dry_run_result_clear(&result->run);
            result->run = run;
            run.uses = NULL;
        }
    }
    rig_array_sort(&result->tries, by_value);
    result->certainty = MAX(certainties[0], certainties[1]);
    return true;
}
