/* Runs an unmodified CUDA program on the virtual GPU, and gathers the memory that it would use. */
#ifndef ALLOCRIG_DRY_RUN_DRY_RUN_H
#define ALLOCRIG_DRY_RUN_DRY_RUN_H

#include "trace/trace.h"
#include "vgpu/cards.h"

typedef struct {
    const rig_card *card;
    uint64_t total_bytes, overhead_bytes;
    unsigned gpus;
    unsigned world_size; /* Of the job whose rank 0 is to run alone, or 0. */
    uint64_t steps;      /* The optimizer steps after which a Python program is stopped, or 0. */
    bool peer_access;
    /* As in rig_sandbox. */
    const char *const *writable;
    bool unprotected;
    int output_fd, error_fd;
} rig_dry_run_setup;

/* From the surest to the least sure. */
typedef enum { RIG_EXACT, RIG_ESTIMATE, RIG_UPPER_BOUND, RIG_UNSURE } rig_certainty;

const char *rig_certainty_name(rig_certainty certainty);

typedef struct {
    const char *name;
    rig_certainty certainty; /* The best that a run with such a read can have. */
    const char *meaning;     /* Completes "The line ...". */
} rig_read_kind;

/* A place where the program read a value that was never computed. */
typedef struct {
    const rig_read_kind *kind;
    char *file, *function;
    unsigned line; /* 0 in machine code. */
} rig_read;

/* What one process did on one GPU. */
typedef struct {
    rig_trace *trace;
    int gpu, pid;
    int rank;                     /* -1 outside a distributed job. */
    char *pytorch;                /* Its release. NULL where the trace is of calls to the driver. */
    uint64_t peak_used_bytes;     /* Of the card: the context and libraries count too. */
    uint64_t stopped_after_steps; /* 0 unless the limit on steps ended it. */
    bool out_of_memory;
    bool cut_short; /* The program failed for another reason than memory. */
    bool crowded;   /* Processes that shared the GPU have peaks that add up to more than it has. */
    rig_certainty certainty;
    GPtrArray *reads;     /* Of rig_read, those that cost the most certainty first. */
    GPtrArray *estimates; /* Of sentences that say what was guessed. */
    int64_t start_us, end_us;
} rig_gpu_use;

typedef struct {
    GPtrArray *uses; /* Of rig_gpu_use, at least one. Each trace has a device number of its own. */
    int status;      /* The command's, as rig_launch gives it. */
    bool failed;     /* For another reason than memory. */
} rig_dry_run_result;

/* Fails if the command used no GPU, or did what the virtual GPU cannot follow. A command that
 * fails by itself is a result. Clear the result whether or not this succeeds. */
bool rig_dry_run(const rig_dry_run_setup *setup, const char *const *command,
                 rig_dry_run_result *result, GError **error);
void rig_dry_run_result_clear(rig_dry_run_result *result);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(rig_dry_run_result, rig_dry_run_result_clear)

#endif
