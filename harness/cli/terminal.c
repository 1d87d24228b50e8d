#include "cli/terminal.h"

#include "base/output.h"
#include "base/progress.h"
#include "base/text.h"

#include <unistd.h>

enum { BAR_WIDTH = 30, QUIET_START_US = 400000, REDRAW_US = 100000 };

static int64_t next_draw_us;
static bool bar_showing;

static void draw_progress(const char *task, uint64_t done, uint64_t total) {
    int64_t now_us = g_get_monotonic_time();
    if (now_us < next_draw_us || total == 0)
        return;
    next_draw_us = now_us + REDRAW_US;
    double share = MIN((double)done / (double)total, 1);
    char bar[BAR_WIDTH + 1] = "";
    memset(bar, '#', (size_t)(share * BAR_WIDTH));
    fprintf(stderr, "\r%s [%-*s] %3.0f%%\033[K", task, BAR_WIDTH, bar, 100 * share);
    bar_showing = true;
}

void rig_terminal_start(void) {
    next_draw_us = g_get_monotonic_time() + QUIET_START_US;
    if (isatty(STDERR_FILENO))
        rig_progress_listen(draw_progress);
}

void rig_terminal_clear_progress(void) {
    if (bar_showing)
        fputs("\r\033[K", stderr);
    bar_showing = false;
}

bool rig_print(const char *text, GError **error) {
    rig_terminal_clear_progress();
    g_autofree char *printable = rig_printable(text);
    return rig_output_write_text("-", printable, error);
}

void rig_warn(const char *message) {
    rig_terminal_clear_progress();
    g_autofree char *printable = rig_printable(message);
    fprintf(stderr, "allocrig: %s\n", printable);
}
