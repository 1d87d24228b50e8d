#include "base/table.h"

#include "base/text.h"

struct rig_table {
    char *alignments;
    size_t columns;
    size_t *widths;
    GPtrArray *cells;
};

rig_table *rig_table_new(const char *alignments) {
    rig_table *table = g_new(rig_table, 1);
    size_t columns = strlen(alignments);
    *table = (rig_table){g_strdup(alignments), columns, g_new0(size_t, columns),
                         g_ptr_array_new_with_free_func(g_free)};
    return table;
}

void rig_table_free(rig_table *table) {
    g_free(table->alignments);
    g_free(table->widths);
    g_ptr_array_unref(table->cells);
    g_free(table);
}

static size_t width_of(const char *text) {
    size_t width = 0;
    for (; *text; text = g_utf8_find_next_char(text, NULL)) {
        gunichar character = g_utf8_get_char(text);
        width += g_unichar_iszerowidth(character) ? 0 : g_unichar_iswide(character) ? 2 : 1;
    }
    return width;
}

void rig_table_add(rig_table *table, ...) {
    va_list cells;
    va_start(cells, table);
    for (size_t column = 0; column < table->columns; column++) {
        char *cell = g_strdelimit(rig_printable(va_arg(cells, const char *)), "\n", ' ');
        size_t width = width_of(cell);
        table->widths[column] = MAX(table->widths[column], width);
        g_ptr_array_add(table->cells, cell);
    }
    va_end(cells);
}

void rig_table_render(const rig_table *table, const char *indent, GString *text) {
    for (size_t i = 0; i < table->cells->len; i++) {
        size_t column = i % table->columns;
        const char *cell = table->cells->pdata[i];
        int padding = (int)(table->widths[column] - width_of(cell));
        bool right = table->alignments[column] == 'r';
        const char *gap = table->widths[column] ? "  " : "";
        g_string_append_printf(text, "%s%*s%s%*s", column ? gap : indent, right ? padding : 0, "",
                               cell, right ? 0 : padding, "");
        if (column + 1 < table->columns)
            continue;
        while (text->len && text->str[text->len - 1] == ' ')
            g_string_truncate(text, text->len - 1);
        g_string_append_c(text, '\n');
    }
}
