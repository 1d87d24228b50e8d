/* The log that the preloaded library keeps for each process, and `allocrig record` reads.
 *
 * It is a file mapped into the process, so all that was logged outlives even SIGKILL. It holds a
 * header and then entries, in this machine's byte order. */
#ifndef ALLOCRIG_RECORD_PRELOAD_LOG_H
#define ALLOCRIG_RECORD_PRELOAD_LOG_H

#include <stdint.h>

/* The environment variable that names the folder for the logs. */
#define RIG_LOG_FOLDER_VARIABLE "ALLOCRIG_RECORD_FOLDER"

#define RIG_LOG_ADDRESS_MASK ((UINT64_C(1) << 56) - 1)
#define RIG_LOG_MAX_BYTES ((UINT64_C(1) << 48) - 1)

/* A log that had no room even for its header says so in what takes no room: it has this bit in its
 * mode, and the errno as its time of modification. */
#define RIG_LOG_FAILED_MODE 0100

typedef enum {
    RIG_LOG_HOLE, /* Never written, or taken back. */
    RIG_LOG_ALLOC,
    RIG_LOG_FREE,
    RIG_LOG_FAILED,
} rig_log_kind;

typedef struct {
    uint64_t bytes : 48;
    uint64_t thread : 16;
    uint64_t address : 56;
    uint64_t alignment_log2 : 6; /* 0 where the caller asked for none. */
    uint64_t kind : 2;
} rig_log_entry;

typedef struct {
    char program[56];
    int32_t process_id;
    int32_t stopped_by; /* The errno that ended the log early, or 0. */
} rig_log_header;

_Static_assert(sizeof(rig_log_entry) == 16 && sizeof(rig_log_header) % sizeof(rig_log_entry) == 0,
               "the header takes the place of whole entries");

/* The rest is for the library itself. Nothing in it allocates or changes errno. */

/* Creates this process's log if there is none yet. */
void rig_log_start(void);

/* Returns the next place in the log, or NULL if the log has ended. Places are in the order of the
 * calls, across threads, and stay valid. */
rig_log_entry *rig_log_claim(void);

#endif
