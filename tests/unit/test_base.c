/* The map and the interner against GLib's table, and sizes and options as people type them. */
#include "base/interner.h"
#include "base/options.h"
#include "base/text.h"

#include <allocrig/status.h>
#include <math.h>

enum { STEPS = 50000 };

/* Few keys, so that runs collide, wrap and close up again. They include 0 and the largest. */
static void test_map_agrees_with_a_table(void) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(GHashTable) table = g_hash_table_new(NULL, NULL);
    rig_map map = {0};
    g_assert_cmpuint(rig_map_take(&map, 0), ==, RIG_ABSENT);
    for (uint32_t step = 0; step < STEPS; step++) {
        uint64_t key = (uint64_t)(int64_t)g_rand_int_range(random, -1, 20 + (int)step / 100);
        /* A value is stored plus 1, so that NULL stands for RIG_ABSENT. */
        uint32_t known = GPOINTER_TO_UINT(g_hash_table_lookup(table, GSIZE_TO_POINTER(key))) - 1;
        g_assert_cmpuint(rig_map_get(&map, key), ==, known);
        if (g_rand_boolean(random)) {
            g_assert_true(rig_map_put(&map, key, step));
            g_hash_table_insert(table, GSIZE_TO_POINTER(key), GUINT_TO_POINTER(step + 1));
        } else {
            g_assert_cmpuint(rig_map_take(&map, key), ==, known);
            g_hash_table_remove(table, GSIZE_TO_POINTER(key));
        }
        g_assert_cmpuint(map.count, ==, g_hash_table_size(table));
    }
    rig_map_clear(&map);
}

static void test_interner_numbers_in_order_of_arrival(void) {
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    g_autoptr(GHashTable) numbers =
        g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL);
    rig_interner interner = {0};
    for (unsigned step = 0; step < STEPS; step++) {
        char run[12];
        size_t length = (size_t)g_rand_int_range(random, 0, sizeof run + 1);
        for (size_t i = 0; i < length; i++)
            run[i] = (char)g_rand_boolean(random);
        GBytes *key = g_bytes_new(run, length);
        void *expected = NULL;
        if (!g_hash_table_lookup_extended(numbers, key, NULL, &expected))
            expected = GUINT_TO_POINTER(g_hash_table_size(numbers));
        g_hash_table_insert(numbers, key, expected);

        uint32_t number = rig_intern(&interner, run, length);
        g_assert_cmpuint(number, ==, GPOINTER_TO_UINT(expected));
        const char *kept = rig_interned(&interner, number);
        g_assert_cmpuint(rig_interned_length(&interner, number), ==, length);
        g_assert_true(memcmp(kept, run, length) == 0);
        g_assert_true(kept[length] == '\0' && (uintptr_t)kept % 8 == 0);
    }
    rig_interner_clear(&interner);
}

static void test_sizes_as_typed(void) {
    static const struct {
        const char *text;
        uint64_t bytes;
    } valid[] = {{"0", 0},
                 {" 512 bytes ", 512},
                 {"80G", 80 * RIG_GIB},
                 {"24gb", 24 * RIG_GIB},
                 {"31.75 GiB", 127 * RIG_GIB / 4},
                 {".5Ki", 512},
                 {"9007199254740993", (UINT64_C(1) << 53) + 1},
                 {"4EiB", RIG_MAX_BYTES}};
    static const char *const invalid[] = {
        "", "GiB", "-1", "1.5", "1,5 GiB", "nan", "3 GiBs", "5EiB", "18446744073709551616"};
    uint64_t bytes = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(valid); i++) {
        g_assert_true(rig_parse_size(valid[i].text, &bytes, NULL));
        g_assert_cmpuint(bytes, ==, valid[i].bytes);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(invalid); i++)
        g_assert_false(rig_parse_size(invalid[i], &bytes, NULL));
}

static void test_a_printed_size_reads_back(void) {
    g_autoptr(GRand) random = g_rand_new_with_seed(3);
    for (unsigned step = 0; step < 1000; step++) {
        uint64_t bytes = (uint64_t)g_rand_int(random) << 29 >> g_rand_int_range(random, 0, 61);
        uint64_t read_bytes = 0;
        g_assert_true(rig_parse_size(rig_size_text(bytes).text, &read_bytes, NULL));
        g_assert_cmpuint(MAX(bytes, read_bytes) - MIN(bytes, read_bytes), <=, bytes / 20);
    }
}

static void test_figures_as_printed(void) {
    g_assert_cmpstr(rig_size_text(1023).text, ==, "1023 B");
    g_assert_cmpstr(rig_size_text(20 * RIG_MIB).text, ==, "20.0 MiB");
    g_assert_cmpstr(rig_size_text(RIG_UNKNOWN).text, ==, "-");
    g_assert_cmpstr(rig_count_text(1000007).text, ==, "1,000,007");
    g_assert_cmpstr(rig_count_text(UINT64_MAX).text, ==, "18,446,744,073,709,551,615");
    g_assert_cmpstr(rig_percent_text(0.1234).text, ==, "12.3%");
    g_assert_cmpstr(rig_rate_text(NAN).text, ==, "-");
    g_assert_cmpstr(rig_duration_text(0.0034).text, ==, "3.4 ms");
}

static void test_printable_text(void) {
    g_autofree char *text = rig_printable("\x1b[2J\r名\n\xff");
    g_assert_cmpstr(text, ==, "\\u001b[2J\\u000d名\n\uFFFD");
}

enum { FLAG, COUNT, BYTES, RATIO, LIST, MODE, INERT };
static const char *const modes[] = {"fast", "Tight", NULL};
static const rig_option options[] = {
    [FLAG] = {"flag", RIG_OPTION_FLAG, "True"},
    [COUNT] = {"count", RIG_OPTION_COUNT, "2", .minimum = 1, .maximum = 8},
    [BYTES] = {"bytes", RIG_OPTION_BYTES},
    [RATIO] = {"ratio", RIG_OPTION_RATIO},
    [LIST] = {"list", RIG_OPTION_TEXT},
    [MODE] = {"mode", RIG_OPTION_TEXT, "fast", .choices = modes},
    [INERT] = {"inert", RIG_OPTION_FLAG, .inert = true},
    {0},
};

static void test_options_of_every_type(void) {
    g_auto(rig_settings) settings = {0};
    g_assert_true(rig_settings_parse(
        &settings, options, " Flag : off,,list:[1:2, >:4],bytes=2MiB,ratio:0.5,mode:tight,", false,
        NULL));
    const rig_value *values = settings.values;
    g_assert_true(values[FLAG].given && !values[FLAG].flag);
    g_assert_true(!values[COUNT].given && values[COUNT].number == 2);
    g_assert_cmpuint(values[BYTES].number, ==, 2 * RIG_MIB);
    g_assert_cmpfloat(values[RATIO].ratio, ==, 0.5);
    g_assert_cmpstr(values[LIST].text, ==, "[1:2, >:4]");
    g_assert_cmpstr(values[MODE].text, ==, "Tight");
    g_assert_cmpuint(values[MODE].choice, ==, 1);
}

static void test_a_bad_option_names_its_cause(void) {
    static const char *const cases[][2] = {
        {"cuont:1", "unknown option 'cuont'; did you mean 'count'?"},
        {"count", "option 'count' needs a value, as in count:VALUE"},
        {"count:0", "option 'count': it must be at least 1"},
        {"count:9", "option 'count': it must be at most 8"},
        {"count:-1", "option 'count': '-1' is not a whole number"},
        {"flag:2", "option 'flag': '2' is neither True nor False"},
        {"ratio:inf", "option 'ratio': 'inf' is not a number"},
        {"mode:fa", "option 'mode': unknown value 'fa'; did you mean 'fast'?"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_auto(rig_settings) settings = {0};
        g_autoptr(GError) error = NULL;
        g_assert_false(rig_settings_parse(&settings, options, cases[i][0], false, &error));
        g_assert_cmpstr(error->message, ==, cases[i][1]);
    }
}

static bool agree(const char *first, const char *second) {
    g_auto(rig_settings) a = {0};
    g_auto(rig_settings) b = {0};
    g_assert_true(rig_settings_parse(&a, options, first, true, NULL));
    g_assert_true(rig_settings_parse(&b, options, second, true, NULL));
    return rig_settings_agree(&a, &b);
}

static void test_settings_agree_by_effect(void) {
    g_assert_true(agree("", "count:2,inert:on,unheard_of:1"));
    g_assert_true(agree("list:[1:2, >:4]", "list:[1:2,>:4]"));
    g_assert_false(agree("", "count:3"));
    g_assert_false(agree("list:[1:2]", "list:[1:4]"));
}

int main(int argc, char **argv) {
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/map/agrees-with-a-table", test_map_agrees_with_a_table);
    g_test_add_func("/interner/order-of-arrival", test_interner_numbers_in_order_of_arrival);
    g_test_add_func("/text/sizes-as-typed", test_sizes_as_typed);
    g_test_add_func("/text/size-reads-back", test_a_printed_size_reads_back);
    g_test_add_func("/text/figures", test_figures_as_printed);
    g_test_add_func("/text/printable", test_printable_text);
    g_test_add_func("/options/every-type", test_options_of_every_type);
    g_test_add_func("/options/causes", test_a_bad_option_names_its_cause);
    g_test_add_func("/options/agreement", test_settings_agree_by_effect);
    return g_test_run();
}
