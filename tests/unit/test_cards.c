#include "vgpu/cards.h"

#include <glib.h>

static void test_names(void) {
    g_assert_true(rig_card_find("H100") == rig_cards);
    g_assert_cmpstr(rig_card_find("RTX 4090")->name, ==, "rtx4090");
    g_assert_cmpstr(rig_card_find(" a100_40GB ")->name, ==, "a100-40gb");
    g_assert_null(rig_card_find("a1"));
    g_assert_null(rig_card_find("a1000"));
    g_assert_null(rig_card_find(""));
    for (const rig_card *card = rig_cards; card->name; card++) {
        g_assert_true(rig_card_find(card->name) == card);
        g_assert_true(rig_card_find(card->full_name) == card);
    }
}

static void test_manual_has_each_card(void) {
    g_autofree char *manual = NULL;
    g_assert_true(g_file_get_contents(SOURCE_DIR "/docs/cards.md", &manual, NULL, NULL));
    for (const rig_card *card = rig_cards; card->name; card++) {
        g_autofree char *row = g_strdup_printf(
            "| `%s` | %s | %" G_GUINT64_FORMAT " | %.2f | %d.%d | %d | %g |", card->name,
            card->full_name, card->total_bytes, (double)card->total_bytes / (1 << 30), card->major,
            card->minor, card->multiprocessors, (double)card->l2_bytes / (1 << 20));
        g_assert_cmpstr(strstr(manual, row) ? row : "no such row", ==, row);
    }
}

int main(int argc, char **argv) {
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/cards/names", test_names);
    g_test_add_func("/cards/manual-has-each-card", test_manual_has_each_card);
    return g_test_run();
}
