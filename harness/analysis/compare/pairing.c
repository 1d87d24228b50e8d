#include "analysis/compare/pairing.h"

#include "analysis/compare/judge.h"
#include "base/array.h"
#include "results/json_read.h"

#include <math.h>

enum { OLD, NEW, SIDES };
/* Bounds the work of pairing by size. No recording has processes enough to reach it. */
enum { MAX_CHOICES = 1 << 23 };

typedef struct entry {
    const cJSON *row;
    int side, device;
    char *group; /* Stands for its label, allocator and target. */
    const char *program, *hash;
    double live_bytes;
    char *key; /* What its partner must share, in the round at hand. */
    struct entry *partner;
    double largest_process_bytes;
} entry;

static void free_entry(void *item) {
    entry *each = item;
    g_free(each->group);
    g_free(each->key);
    g_free(each);
}

/* Two builds of one library have its file's name in common, up to any version after the .so. */
static char *without_folders(const char *allocator) {
    const char *library = strstr(allocator, ",lib");
    if (!library || !library[4] || !strchr(":=", library[4]))
        return g_strdup(allocator);
    const char *path = library + strlen(",lib:");
    const char *rest = path + strcspn(path, ",");
    const char *slash = memrchr(path, '/', (size_t)(rest - path));
    const char *name = slash ? slash + 1 : path;
    const char *version = g_strrstr_len(name, rest - name, ".so.");
    const char *end = version ? version + strlen(".so") : rest;
    return g_strdup_printf("%.*s,lib:%.*s%s", (int)(library - allocator), allocator,
                           (int)(end - name), name, rest);
}

/* Adds the short names that more than one allocator of these rows has. */
static void find_namesakes(const cJSON *results, GHashTable *namesakes) {
    g_autoptr(GHashTable) owners = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (const cJSON *row = rig_json_at(results, "results")->child; row; row = row->next) {
        const char *allocator = rig_json_text_at(row, "allocator");
        char *name = without_folders(allocator);
        const char *owner = g_hash_table_lookup(owners, name);
        if (owner && !g_str_equal(owner, allocator))
            g_hash_table_add(namesakes, g_strdup(name));
        g_hash_table_replace(owners, name, (char *)allocator);
    }
}

static entry *entry_new(const cJSON *row, int side, GHashTable *namesakes) {
    const char *trace = rig_json_text_at(row, "trace");
    const char *allocator = rig_json_text_at(row, "allocator");
    g_autofree char *short_name = without_folders(allocator);
    allocator = g_hash_table_contains(namesakes, short_name) ? allocator : short_name;
    entry made = {
        .row = row,
        .side = side,
        .device = (int)rig_json_number_at(row, "device"),
        .group = g_strdup_printf("%zu %zu %s%s%s", strlen(trace), strlen(allocator), trace,
                                 allocator, rig_json_text_at(row, "target")),
        .program = rig_json_text_at(row, "program"),
        .hash = rig_json_text_at(row, "trace_hash"),
        .live_bytes = fmax(rig_json_number_at(row, "peak_live_bytes"), 0),
    };
    return g_memdup2(&made, sizeof made);
}

static bool add_entries(GPtrArray *entries, const cJSON *results, int side, GHashTable *namesakes,
                        GError **error) {
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (const cJSON *row = rig_json_at(results, "results")->child; row; row = row->next) {
        entry *added = entry_new(row, side, namesakes);
        g_ptr_array_add(entries, added);
        bool valid = g_hash_table_add(seen, g_strdup_printf("%d %s", added->device, added->group))
                         ? rig_check_row_figures(row, error)
                         : rig_bad_input(error, "there are two such rows; give each trace a "
                                                "--label of its own, and each shard once");
        if (!valid)
            return rig_failed_at(
                error, "the %s results: %s, device %d, %s on %s: ", side == NEW ? "new" : "old",
                rig_json_text_at(row, "trace"), added->device, rig_json_text_at(row, "allocator"),
                rig_json_text_at(row, "target"));
    }
    return true;
}

static int by_key_and_size(const void *a, const void *b) {
    const entry *x = *(entry *const *)a;
    const entry *y = *(entry *const *)b;
    int order = strcmp(x->key, y->key);
    order = order ? order : rig_compare(x->side, y->side);
    order = order ? order : rig_compare(y->live_bytes, x->live_bytes);
    return order ? order : rig_compare(x->device, y->device);
}

/* Pairs two lists that are in order of size, and keeps that order. The longer one skips the entries
 * that leave the least sum of squared differences. */
static void pair_by_size(entry **few, size_t few_count, entry **many, size_t many_count) {
    if (few_count == 0)
        return;
    size_t choices = MIN(many_count - few_count + 1, MAX(MAX_CHOICES / few_count, 1));
    /* By the most skips so far: the least sum, and whether few[i] then comes after that many. */
    g_autofree double *least = g_new0(double, choices);
    g_autofree bool *taken = g_new0(bool, few_count *choices);
    for (size_t i = 0; i < few_count; i++) {
        for (size_t skips = 0; skips < choices; skips++) {
            double difference = few[i]->live_bytes - many[i + skips]->live_bytes;
            double sum = least[skips] + difference * difference;
            taken[i * choices + skips] = skips == 0 || sum < least[skips - 1];
            least[skips] = taken[i * choices + skips] ? sum : least[skips - 1];
        }
    }
    for (size_t i = few_count, skips = choices - 1; i-- > 0;) {
        while (skips && !taken[i * choices + skips])
            skips--;
        few[i]->partner = many[i + skips];
        many[i + skips]->partner = few[i];
    }
}

typedef enum { BY_DEVICE, BY_PROGRAM_AND_TRACE, BY_PROGRAM, BY_TRACE, BY_SIZE } criterion;

static char *key_of(const entry *each, criterion round) {
    if (round == BY_DEVICE)
        return g_strdup_printf("%d", each->device);
    bool program = each->program && (round == BY_PROGRAM_AND_TRACE || round == BY_PROGRAM);
    bool trace = round == BY_PROGRAM_AND_TRACE || round == BY_TRACE;
    return g_strconcat(program ? each->program : "", "/", trace ? each->hash : "", NULL);
}

/* Pairs the entries of a group that are still single and have equal keys. */
static void pair_round(const GPtrArray *group, criterion round) {
    g_autoptr(GPtrArray) singles = g_ptr_array_new();
    for (unsigned i = 0; i < group->len; i++) {
        entry *each = group->pdata[i];
        if (each->partner)
            continue;
        g_free(each->key);
        each->key = key_of(each, round);
        g_ptr_array_add(singles, each);
    }
    g_ptr_array_sort(singles, by_key_and_size);
    entry **sorted = (entry **)singles->pdata;
    for (size_t first = 0, end = 0; first < singles->len; first = end) {
        size_t counts[SIDES] = {0};
        for (; end < singles->len && g_str_equal(sorted[end]->key, sorted[first]->key); end++)
            counts[sorted[end]->side]++;
        entry **lists[SIDES] = {sorted + first, sorted + first + counts[OLD]};
        int few = counts[OLD] <= counts[NEW] ? OLD : NEW;
        pair_by_size(lists[few], counts[few], lists[!few], counts[!few]);
    }
}

/* Returns a row that stands for all the processes of one side. It has no figure if a replay
 * crashed. */
static cJSON *total_row(const GPtrArray *group, int side) {
    cJSON *total = cJSON_CreateObject();
    double live_bytes = 0;
    for (unsigned i = 0; i < group->len; i++) {
        const entry *each = group->pdata[i];
        if (each->side != side)
            continue;
        live_bytes += rig_json_at(each->row, "crash") ? NAN : each->live_bytes;
        static const char *const failures[] = {"oom", "recorded_oom"};
        for (size_t j = 0; j < G_N_ELEMENTS(failures); j++) {
            if (rig_json_at(each->row, failures[j]) && !rig_json_at(total, failures[j]))
                cJSON_AddObjectToObject(total, failures[j]);
        }
    }
    rig_json_add_real(total, "peak_live_bytes", live_bytes);
    /* The hashes differ, since it is the program that a total puts under test. */
    rig_json_add_text(total, "trace_hash", side == NEW ? "new" : "old");
    return total;
}

static rig_row_pair pair_of(const entry *named) {
    return (rig_row_pair){
        .trace = rig_json_text_at(named->row, "trace"),
        .allocator = rig_json_text_at(named->row, "allocator"),
        .target = rig_json_text_at(named->row, "target"),
        .device = named->device,
        .program = named->program,
        .reasons = g_ptr_array_new_with_free_func(g_free),
    };
}

static bool is_job(const GPtrArray *group) {
    bool found = false;
    for (unsigned i = 0; i < group->len; i++)
        found |= ((const entry *)group->pdata[i])->program != NULL;
    return found;
}

/* A job's processes are numbered by how much they allocate, which says nothing of who they are.
 * The last two rounds are for a program that was renamed, and for results that name none. */
static void pair_group(const GPtrArray *group) {
    if (!is_job(group)) {
        pair_round(group, BY_DEVICE);
        return;
    }
    for (criterion round = BY_PROGRAM_AND_TRACE; round <= BY_SIZE; round++)
        pair_round(group, round);
    double largest_bytes = 0;
    for (unsigned i = 0; i < group->len; i++) {
        const entry *each = group->pdata[i];
        largest_bytes = fmax(largest_bytes, each->side == OLD ? each->live_bytes : 0);
    }
    for (unsigned i = 0; i < group->len; i++)
        ((entry *)group->pdata[i])->largest_process_bytes = largest_bytes;
}

/* A total says something new only of a job of several processes that was recorded afresh. */
static void add_total(rig_comparison *comparison, const GPtrArray *group) {
    const entry *first = group->pdata[0];
    const entry *last = group->pdata[group->len - 1];
    bool changed = false;
    for (unsigned i = 0; i < group->len; i++) {
        const entry *each = group->pdata[i];
        changed |= !each->partner || !g_str_equal(each->hash, each->partner->hash);
    }
    if (!is_job(group) || !changed || group->len <= SIDES || first->side == last->side)
        return;
    rig_row_pair pair = pair_of(last);
    cJSON *totals[SIDES] = {total_row(group, OLD), total_row(group, NEW)};
    cJSON_AddItemToArray(comparison->totals, totals[OLD]);
    cJSON_AddItemToArray(comparison->totals, totals[NEW]);
    pair.old_row = totals[OLD];
    pair.new_row = totals[NEW];
    pair.program = NULL;
    pair.is_total = true;
    g_array_append_val(comparison->pairs, pair);
}

static void add_pair(rig_comparison *comparison, const entry *each) {
    const entry *old = each->side == OLD ? each : NULL;
    const entry *new = old ? old->partner : each;
    rig_row_pair pair = pair_of(new ? new : each);
    pair.old_row = old ? old->row : NULL;
    pair.new_row = new ? new->row : NULL;
    pair.largest_process_bytes = each->largest_process_bytes;
    g_array_append_val(comparison->pairs, pair);
}

/* Returns lists of the entries, in the order of their first ones. */
static GPtrArray *group_entries(const GPtrArray *entries) {
    GPtrArray *groups = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
    for (unsigned i = 0; i < entries->len; i++) {
        entry *each = entries->pdata[i];
        GPtrArray *group = g_hash_table_lookup(by_name, each->group);
        if (!group) {
            g_ptr_array_add(groups, group = g_ptr_array_new());
            g_hash_table_insert(by_name, each->group, group);
        }
        g_ptr_array_add(group, each);
    }
    return groups;
}

bool rig_pair_rows(rig_comparison *comparison, const cJSON *old_results, const cJSON *new_results,
                   GError **error) {
    g_autoptr(GHashTable) namesakes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    find_namesakes(old_results, namesakes);
    find_namesakes(new_results, namesakes);
    g_autoptr(GPtrArray) entries = g_ptr_array_new_with_free_func(free_entry);
    if (!add_entries(entries, old_results, OLD, namesakes, error) ||
        !add_entries(entries, new_results, NEW, namesakes, error))
        return false;

    g_autoptr(GPtrArray) groups = group_entries(entries);
    for (unsigned i = 0; i < groups->len; i++)
        pair_group(groups->pdata[i]);
    for (unsigned i = 0; i < entries->len; i++) {
        const entry *each = entries->pdata[i];
        if (each->side == OLD || !each->partner)
            add_pair(comparison, each);
    }
    for (unsigned i = 0; i < groups->len; i++)
        add_total(comparison, groups->pdata[i]);
    return true;
}
