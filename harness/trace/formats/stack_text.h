/* Text and stacks in CSV cells. A stack is `file:line:function|file:line:function`, innermost
 * first. Whatever could break that, or make a spreadsheet see a formula, is written as %XX. */
#ifndef ALLOCRIG_TRACE_FORMATS_STACK_TEXT_H
#define ALLOCRIG_TRACE_FORMATS_STACK_TEXT_H

#include "trace/stacks.h"

/* Each appends what goes between a cell's quotes. */
void rig_append_cell_text(GString *cell, const char *text);
void rig_append_stack_text(GString *cell, const rig_stacks *stacks, uint32_t stack);

/* Undoes the escapes, in place. */
char *rig_unescape_cell_text(char *text);
/* Adds the stack and returns its number, or RIG_ABSENT if there is no memory. */
uint32_t rig_parse_stack_text(rig_stacks *stacks, const char *text);

#endif
