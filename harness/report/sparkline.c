#include "report/sparkline.h"

#include "analysis/picture/timeline.h"
#include "base/table.h"

#include <math.h>

enum { COLUMNS = 48 };

static void add_line(rig_table *table, const char *name, const rig_timeline *timeline, bool live,
                     uint64_t top_bytes) {
    static const char *const bars[] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    g_autoptr(GString) line = g_string_new(NULL);
    for (size_t i = 0; i < timeline->columns.count; i++) {
        const rig_usage *usage = &timeline->columns.items[i];
        double share =
            (double)(live ? usage->live_bytes : usage->reserved_bytes) / (double)top_bytes;
        g_string_append(line, bars[(size_t)ceil(8 * MIN(share, 1))]);
    }
    rig_table_add(table, name, line->str);
}

bool rig_describe_timelines(const rig_job *jobs, const rig_evaluation *evaluations, size_t count,
                            GString *text, GError **error) {
    uint64_t top_bytes = 1;
    size_t longest = count; /* The replay that gets furthest shows the live data. */
    for (size_t i = 0; i < count; i++) {
        if (!rig_can_picture(&jobs[i], &evaluations[i]))
            continue;
        top_bytes = MAX(top_bytes, evaluations[i].outcome.peak.reserved_bytes);
        if (longest == count ||
            evaluations[i].outcome.oom_event > evaluations[longest].outcome.oom_event)
            longest = i;
    }
    if (longest == count)
        return true;

    g_autoptr(rig_table) table = rig_table_new("ll");
    g_auto(rig_timeline) live = {0};
    for (size_t i = 0; i < count; i++) {
        g_auto(rig_timeline) other = {0};
        rig_timeline *timeline = i == longest ? &live : &other;
        if (!rig_can_picture(&jobs[i], &evaluations[i]))
            continue;
        if (!rig_timeline_make(&jobs[i], COLUMNS, timeline, error))
            return false;
        add_line(table, jobs[i].allocator->text, timeline, false, top_bytes);
    }
    add_line(table, "(live data)", &live, true, top_bytes);
    g_string_append(text, "\n  Reserved over time:\n");
    rig_table_render(table, "  ", text);
    return true;
}
