/* Adds bytes up by line. */
#ifndef ALLOCRIG_ANALYSIS_LINES_H
#define ALLOCRIG_ANALYSIS_LINES_H

#include "analysis/diagnose/diagnosis.h"

typedef struct {
    rig_line *by_site;
    size_t count;
} rig_tally;

rig_tally rig_tally_new(const rig_trace *trace);

static inline void rig_tally_add(rig_tally *tally, rig_site site, uint64_t bytes, uint64_t blocks) {
    rig_line *line = &tally->by_site[rig_site_index(site)];
    *line = (rig_line){site, line->bytes + bytes, line->blocks + blocks};
}

/* Ends the tally, and returns the lines that hold any bytes. */
rig_lines rig_tally_finish(rig_tally *tally);
/* Ends the tally, and returns its largest line, or RIG_SITE_NONE. */
rig_site rig_tally_winner(rig_tally *tally);

/* Returns, by slot, the ALLOC event of the block that is live just before event `end`, or
 * RIG_ABSENT. Free it. */
uint32_t *rig_live_blocks(const rig_trace *trace, size_t end, GError **error);

#endif
