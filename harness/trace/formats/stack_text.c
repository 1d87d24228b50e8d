#include "trace/formats/stack_text.h"

static bool needs_escape(const char *text, size_t index) {
    char letter = text[index];
    /* A spreadsheet set to split at semicolons or commas starts a new cell after one. */
    bool starts_cell = index == 0 || text[index - 1] == ',';
    return g_ascii_iscntrl(letter) || strchr("%|\";", letter) ||
           (starts_cell && strchr("=+-@", letter)) ||
           (letter == ' ' && (index == 0 || !text[index + 1])) ||
           (letter == ':' && g_ascii_isdigit(text[index + 1]));
}

void rig_append_cell_text(GString *cell, const char *text) {
    for (size_t i = 0; text[i]; i++) {
        if (needs_escape(text, i))
            g_string_append_printf(cell, "%%%02X", (unsigned char)text[i]);
        else
            g_string_append_c(cell, text[i]);
    }
}

void rig_append_stack_text(GString *cell, const rig_stacks *stacks, uint32_t stack) {
    size_t depth = 0;
    const uint32_t *frames = rig_stacks_get(stacks, stack, &depth);
    for (size_t i = 0; i < depth; i++) {
        rig_frame frame = rig_stacks_frame(stacks, frames[i]);
        if (i)
            g_string_append_c(cell, '|');
        rig_append_cell_text(cell, frame.file);
        g_string_append_printf(cell, ":%u:", frame.line);
        rig_append_cell_text(cell, frame.function);
    }
}

char *rig_unescape_cell_text(char *text) {
    char *to = text;
    for (const char *from = text; *from; from++) {
        bool escape = *from == '%' && g_ascii_isxdigit(from[1]) && g_ascii_isxdigit(from[2]);
        int code = escape ? g_ascii_xdigit_value(from[1]) * 16 + g_ascii_xdigit_value(from[2]) : 0;
        *to++ = (char)(code ? code : *from);
        from += code ? 2 : 0;
    }
    *to = '\0';
    return text;
}

/* A frame without a line number is taken for a function's name. */
static uint32_t add_frame(rig_stacks *stacks, char *text) {
    for (char *colon = strchr(text, ':'); colon; colon = strchr(colon + 1, ':')) {
        char *end = colon + 1;
        uint64_t line = 0;
        for (; g_ascii_isdigit(*end); end++)
            line = MIN(line * 10 + (uint64_t)(*end - '0'), UINT32_MAX);
        if (end == colon + 1 || (*end && *end != ':'))
            continue;
        *colon = '\0';
        rig_frame frame = {rig_unescape_cell_text(text), rig_unescape_cell_text(end + (*end != 0)),
                           (uint32_t)line};
        return rig_stacks_add_frame(stacks, &frame);
    }
    return rig_stacks_add_frame(stacks, &(rig_frame){"??", rig_unescape_cell_text(text), 0});
}

uint32_t rig_parse_stack_text(rig_stacks *stacks, const char *text) {
    g_autofree char *copy = g_strdup(text);
    g_autoptr(GArray) frames = g_array_new(false, false, sizeof(uint32_t));
    for (char *rest = *copy ? copy : NULL; rest;) {
        uint32_t frame = add_frame(stacks, g_strchomp(g_strchug(strsep(&rest, "|"))));
        if (frame == RIG_ABSENT)
            return RIG_ABSENT;
        g_array_append_val(frames, frame);
    }
    return rig_stacks_add(stacks, (uint32_t *)frames->data, frames->len);
}
