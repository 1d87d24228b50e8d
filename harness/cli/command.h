/* A command is one file in commands/ and one row in command.c. */
#ifndef ALLOCRIG_CLI_COMMAND_H
#define ALLOCRIG_CLI_COMMAND_H

#include "base/error.h"

typedef enum {
    RIG_EXIT_DONE,
    RIG_EXIT_CHECK_FAILED,
    RIG_EXIT_BAD_INPUT,
    RIG_EXIT_ENVIRONMENT,
    RIG_EXIT_ERROR = -1, /* For a command to return: the error that it has set decides. */
} rig_exit;

enum { RIG_MAX_OPTION_TABLES = 12 };

typedef struct {
    const char *name;
    const char *operands; /* As in the usage line, such as "TRACE...". */
    const char *summary;
    const char *details; /* Shown after the options, with examples. May be NULL. */
    unsigned min_operands, max_operands;
    /* Its own table, and the shared ones that it takes (shared.h). Help, the man page and shell
     * completion are all made from these. */
    const GOptionEntry *options[RIG_MAX_OPTION_TABLES];
    /* Options that no table has arrive among the operands, if they start with this. May be NULL. */
    const char *passes_through;
    /* `operands` ends with NULL. Returns a rig_exit, or the exit status of a program that it ran.
     */
    int (*run)(const char *const *operands, GError **error);
} rig_command;

/* Ends with NULL. */
extern const rig_command *const rig_commands[];

/* Returns all of a command's options as one table. */
GOptionEntry *rig_command_options(const rig_command *command);

/* Finds the command that the arguments name, parses its options and runs it. */
int rig_dispatch(char **arguments, GError **error);

#endif
