/* Columns of text, lined up for a terminal. */
#ifndef ALLOCRIG_BASE_TABLE_H
#define ALLOCRIG_BASE_TABLE_H

#include <glib.h>

typedef struct rig_table rig_table;

/* `alignments` has an 'l' or an 'r' for each column. */
rig_table *rig_table_new(const char *alignments);
void rig_table_free(rig_table *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(rig_table, rig_table_free)

/* Takes one string for each column. Any text is safe: it is made printable. */
void rig_table_add(rig_table *table, ...);

/* Appends the rows, each after `indent`. */
void rig_table_render(const rig_table *table, const char *indent, GString *text);

#endif
