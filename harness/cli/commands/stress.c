#include "base/output.h"
#include "catalogue/resolve.h"
#include "cli/checking.h"
#include "cli/shared.h"
#include "replay/release.h"
#include "replay/shim.h"
#include "stress/describe.h"
#include "trace/format.h"

#include <math.h>

enum {
    DEFAULT_SEED = 1,
    DEFAULT_EVENTS = 2000000,
    DEFAULT_THREADS = 4,
    MOST_THREADS = 256,
    LONGEST_NAME = 64,
};

static struct {
    char *seed, *events, *cases, *seconds, *threads, *maximize, *against, *folder;
    gboolean no_faults;
} arguments;

static const GOptionEntry options[] = {
    RIG_VALUE_OPTION("seed", 0, &arguments.seed, "N", "Decides every random choice (default 1)"),
    RIG_VALUE_OPTION("events", 0, &arguments.events, "N",
                     "Stop after so many events for each allocator (default 2000000)"),
    RIG_VALUE_OPTION("cases", 0, &arguments.cases, "N",
                     "Stop after so many random traces for each allocator"),
    RIG_VALUE_OPTION("seconds", 0, &arguments.seconds, "N",
                     "Stop after so long for each allocator"),
    RIG_VALUE_OPTION("threads", 0, &arguments.threads, "N",
                     "Threads in the threaded load (default 4)"),
    RIG_FLAG_OPTION("no-faults", 0, &arguments.no_faults, "Leave out the fault sweeps"),
    RIG_VALUE_OPTION("maximize", 0, &arguments.maximize, "waste",
                     "Search for the short trace that wastes most instead"),
    RIG_VALUE_OPTION("against", 0, &arguments.against, "ALLOCATOR",
                     "Look for a request that this one places elsewhere instead"),
    RIG_VALUE_OPTION("output", 'o', &arguments.folder, "FOLDER",
                     "Where to save the traces that it finds (default .)"),
    {0},
};

static bool read_budget(rig_campaign *campaign, GError **error) {
    campaign->events = arguments.seconds || arguments.cases ? RIG_UNLIMITED : DEFAULT_EVENTS;
    campaign->cases = RIG_UNLIMITED;
    campaign->seconds = INFINITY;
    return rig_count_argument("--events", arguments.events, &campaign->events, error) &&
           rig_seconds_argument("--seconds", arguments.seconds, &campaign->seconds, error) &&
           rig_count_argument("--cases", arguments.cases, &campaign->cases, error) &&
           (campaign->cases > 0 || rig_bad_input(error, "--cases must be at least 1")) &&
           (campaign->events > 0 || rig_bad_input(error, "--events must be at least 1"));
}

static bool read_campaign(const rig_target_spec *target, rig_campaign *campaign, GError **error) {
    *campaign =
        (rig_campaign){.seed = DEFAULT_SEED, .faults = !arguments.no_faults && !arguments.against};
    rig_bounds_request bounds;
    uint64_t threads = DEFAULT_THREADS;
    if (!read_budget(campaign, error) || !rig_bounds_arguments(&bounds, error) ||
        !rig_count_argument("--seed", arguments.seed, &campaign->seed, error) ||
        !rig_count_argument("--threads", arguments.threads, &threads, error) ||
        !rig_timeout_argument(target, &campaign->hang_seconds, error))
        return false;
    if (threads < 1 || threads > MOST_THREADS)
        return rig_bad_input(error, "--threads must be from 1 to %d", MOST_THREADS);
    if (arguments.maximize && strcmp(arguments.maximize, "waste") != 0)
        return rig_bad_input(error, "--maximize: '%s' cannot be maximized, only waste",
                             arguments.maximize);
    if (arguments.maximize && (arguments.against || arguments.cases))
        return rig_bad_input(error, "--maximize goes with neither --against nor --cases");
    if (arguments.against && (!rig_arguments.allocators || !target->driver->simulated))
        return rig_bad_input(error, "--against needs -a, and a simulated target");
    g_autoptr(rig_trace) no_recording = rig_trace_new(NULL);
    no_recording->summary.fatal_event = RIG_NO_EVENT;
    campaign->job =
        (rig_job){.target = target, .bounds = rig_bounds_resolve(&bounds, no_recording)};
    campaign->threads = (unsigned)threads;
    return true;
}

/* Small files that between them have streams, private pools, flushes and growing sizes. */
static GPtrArray *load_recordings(const char *const *operands, GError **error) {
    static const char *const bundled[] = {"side_stream_prefetch", "cuda_graphs", "growing_cat",
                                          "train_eval_empty_cache", NULL};
    g_autoptr(GPtrArray) recordings = rig_trace_list_new();
    for (const char *const *name = *operands ? operands : bundled; *name; name++) {
        GPtrArray *traces = rig_resolve_traces(*name, error);
        if (!traces)
            return NULL;
        g_ptr_array_extend_and_steal(recordings, traces);
    }
    return g_steal_pointer(&recordings);
}

/* Returns FOLDER/ALLOCATOR-FINDING-HASH.csv, so that no other finding's file is replaced. */
static char *choose_path(const rig_stress_row *row, const char *what, uint64_t hash) {
    g_autofree char *name = g_strndup(row->allocator->table.name, LONGEST_NAME);
    g_strcanon(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-", '_');
    const char *folder = arguments.folder ? arguments.folder : ".";
    return g_strdup_printf("%s%s%s%s-%s-%08x.csv", folder[0] == '-' ? "./" : "", folder,
                           g_str_has_suffix(folder, "/") ? "" : "/", name, what, (unsigned)hash);
}

static bool save_trace(rig_stress_row *row, GError **error) {
    rig_case *found = &row->result.found;
    bool failed = found->finding.kind != RIG_FOUND_NOTHING;
    if (!failed && !arguments.maximize)
        return true;
    g_autoptr(rig_trace) trace = rig_draft_seal(&found->draft, error);
    if (!trace)
        return false;
    row->path = choose_path(row, failed ? rig_finding_name(found->finding.kind) : "waste",
                            trace->summary.hash);
    row->command = rig_replay_command(&found->trial, row->path, failed);
    return rig_check_trace_destination(row->path, &rig_csv_format, NULL, error) &&
           rig_write_file(row->path, &rig_csv_format, (const rig_trace *[]){trace}, 1, error);
}

static void clear_row(void *data) {
    rig_stress_row *row = data;
    rig_campaign_result_clear(&row->result);
    g_free(row->path);
    g_free(row->command);
}

static bool compare_whole(rig_campaign campaign, const char *const *operands, rig_stress_row *row,
                          GError **error) {
    rig_campaign_result *total = &row->result;
    for (; *operands && !row->path; operands++) {
        g_autoptr(GPtrArray) traces = rig_resolve_traces(*operands, error);
        campaign.recordings = traces;
        rig_campaign_result result;
        if (!traces || !rig_campaign_compare(&campaign, &result, error))
            return false;
        result.cases += total->cases;
        result.events += total->events;
        result.refused_requests += total->refused_requests;
        result.seconds += total->seconds;
        *total = result;
        if (result.found.finding.kind != RIG_FOUND_NOTHING) {
            row->path = g_strdup(*operands);
            row->command = rig_replay_command(&result.found.trial, row->path, true);
        }
    }
    return true;
}

static bool run_campaign(const rig_campaign *campaign, const char *const *operands,
                         rig_stress_row *row, GError **error) {
    if (campaign->original && *operands)
        return compare_whole(*campaign, operands, row, error);
    return (arguments.maximize ? rig_campaign_search : rig_campaign_run)(campaign, &row->result,
                                                                         error) &&
           save_trace(row, error);
}

static int stress_each(rig_campaign *campaign, const GPtrArray *allocators,
                       const char *const *operands, GError **error) {
    const rig_target_spec *target = campaign->job.target;
    bool searching = arguments.maximize != NULL;
    g_autoptr(cJSON) document = rig_document_new("stress", target->text, campaign->seed);
    g_autoptr(GArray) rows = g_array_new(false, true, sizeof(rig_stress_row));
    g_array_set_clear_func(rows, clear_row);
    g_array_set_size(rows, allocators->len);
    bool passed = true;
    for (unsigned i = 0; i < allocators->len; i++) {
        rig_stress_row *row = &g_array_index(rows, rig_stress_row, i);
        campaign->job.allocator = row->allocator = allocators->pdata[i];
        if (!run_campaign(campaign, operands, row, error))
            return RIG_EXIT_ERROR;
        rig_add_stress_row(document, row, target->text, searching);
        passed &= row->result.found.finding.kind == RIG_FOUND_NOTHING;
    }
    g_autoptr(GString) text = g_string_new(NULL);
    g_string_printf(text, "Stress on %s%s, seed %" G_GUINT64_FORMAT "\n", target->text,
                    target->driver->simulated ? " (a simulation)" : "", campaign->seed);
    rig_describe_stress((const rig_stress_row *)rows->data, rows->len, searching, text);
    if (!rig_show(text->str, error) || !rig_save(document, error))
        return RIG_EXIT_ERROR;
    return passed ? RIG_EXIT_DONE : RIG_EXIT_CHECK_FAILED;
}

static bool check_folder(GError **error) {
    const char *folder = arguments.folder;
    if (folder && !g_file_test(folder, G_FILE_TEST_IS_DIR))
        return rig_bad_input(error, "--output: '%s' is not a folder", folder);
    g_autofree char *sample = g_build_filename(folder ? folder : ".", "finding.csv", NULL);
    return rig_output_check(sample, (const char *const[]){NULL}, error) ||
           rig_failed_at(error, "findings could not be saved (-o names another folder): ");
}

static GPtrArray *choose_allocators(const rig_target_spec *target, GError **error) {
    static const char *const all[] = {"all", NULL};
    const char *const *named = (const char *const *)rig_arguments.allocators;
    GPtrArray *specs = rig_allocator_specs_parse(named ? named : all, target, error);
    /* A native allocator's memory is not the target's to count. */
    for (unsigned i = specs && !named && arguments.maximize ? specs->len : 0; i--;) {
        if (((const rig_allocator_spec *)specs->pdata[i])->table.kind == RIG_KIND_NATIVE)
            g_ptr_array_remove_index(specs, i);
    }
    return specs;
}

/* A model of PyTorch follows the release that it is held against, unless it is told another. */
static rig_allocator_spec *choose_original(const rig_target_spec *target, GError **error) {
    g_autoptr(rig_allocator_spec) original = rig_allocator_spec_parse(arguments.against, error);
    if (!original || !rig_allocator_suits(&original->table, target, error))
        return NULL;
    if (rig_shim_torch_version(original) && !rig_chosen_release())
        rig_choose_release(torch_release_parse(rig_shim_torch_version(original)));
    return g_steal_pointer(&original);
}

static int stress(const char *const *operands, GError **error) {
    g_autoptr(rig_target_spec) target = rig_target_argument(error);
    rig_campaign campaign;
    if (!target || !read_campaign(target, &campaign, error) ||
        !rig_check_json_argument(operands, error) || !check_folder(error))
        return RIG_EXIT_ERROR;
    g_autoptr(rig_allocator_spec) original = NULL;
    if (arguments.against && !(campaign.original = original = choose_original(target, error)))
        return RIG_EXIT_ERROR;
    g_autoptr(GPtrArray) allocators = choose_allocators(target, error);
    g_autoptr(GPtrArray) recordings =
        allocators ? load_recordings(original ? (const char *const[]){NULL} : operands, error)
                   : NULL;
    campaign.recordings = recordings;
    return recordings ? stress_each(&campaign, allocators, operands, error) : RIG_EXIT_ERROR;
}

const rig_command rig_stress_command = {
    .name = "stress",
    .operands = "[TRACE...]",
    .summary = "Find an allocator's bugs, and save the smallest trace that shows each",
    .details = "With no -a, it takes every allocator that runs on the target. TRACEs are mutated\n"
               "in place of the bundled recordings, but with --against they are played as they\n"
               "are. It exits with 1 if it finds anything.\n\n"
               "  allocrig stress -a ./mine.so\n"
               "  allocrig stress -a tight -t cpu --seconds 60 --seed 7\n"
               "  allocrig stress -a torch --maximize waste\n"
               "  allocrig stress -a torch --against torch-native\n",
    .max_operands = G_MAXUINT,
    .options = {options, rig_allocator_options, rig_target_options, rig_bounds_options,
                rig_release_options, rig_json_options},
    .run = stress,
};
