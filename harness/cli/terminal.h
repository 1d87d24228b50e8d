/* All that the program prints goes through here, so a trace's text cannot drive the terminal. */
#ifndef ALLOCRIG_CLI_TERMINAL_H
#define ALLOCRIG_CLI_TERMINAL_H

#include "base/error.h"

/* Shows the progress of long work, if standard error is a terminal. */
void rig_terminal_start(void);
void rig_terminal_clear_progress(void);

/* Writes to standard output. */
bool rig_print(const char *text, GError **error);
/* Writes "allocrig: MESSAGE" to standard error. */
void rig_warn(const char *message);

#endif
