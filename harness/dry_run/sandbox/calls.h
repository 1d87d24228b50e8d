/* The system calls that name a file, and what each does to it. */
#ifndef ALLOCRIG_DRY_RUN_SANDBOX_CALLS_H
#define ALLOCRIG_DRY_RUN_SANDBOX_CALLS_H

#include "dry_run/sandbox/view.h"

/* Arguments are counted from 1 here, so that 0 means none. */
typedef struct {
    rig_use use;
    int folder; /* A descriptor that the path starts from. With no path, the file itself. */
    int path;
    bool follows_link;
} rig_path_argument;

typedef enum {
    RIG_CALL_PATHS,
    RIG_CALL_OPEN,   /* The flags decide the use. */
    RIG_CALL_SOCKET, /* The path is in an address, whose length is the next argument. */
    RIG_CALL_GETCWD,
} rig_call_kind;

typedef struct {
    long number;
    rig_path_argument first;
    int flags; /* AT_ flags about the first path, or the flags of an open. */
    rig_call_kind kind;
    rig_path_argument second; /* The new name. */
} rig_call;

const rig_call *rig_call_find(long number);

/* From here on, these calls stop this process and all its descendants for their tracer. Other ways
 * to reach a file fail as on a kernel that lacks them. Returns 0 or an errno. */
int rig_trap_calls(void);

#endif
