/* The inside of a replay, shared by the files of this folder. */
#ifndef ALLOCRIG_REPLAY_STATE_H
#define ALLOCRIG_REPLAY_STATE_H

#include "base/watchdog.h"
#include "replay/replay.h"

/* A free that waits for a stream. */
typedef struct {
    uint64_t ticket, bytes;
    uint32_t slot;
    const rig_origin *origin;
} rig_late_free;

typedef struct {
    uint64_t ticket;
    uint32_t slot;
} rig_late_ticket;

/* One stream's late frees in the order of their tickets, from `first` on. Some may have ended. */
typedef struct {
    RIG_ARRAY(rig_late_ticket) tickets;
    size_t first;
} rig_late_queue;

/* Readings of a real target. */
typedef struct {
    bool on;
    rig_probe start;
    uint64_t unread_bytes; /* Allocated since the last reading. */
    uint64_t calls_read;   /* The count of driver calls at the last reading. */

    bool on_credit;         /* New blocks are touched on credit: see target/host_memory.h. */
    uint64_t *owed_by_slot; /* Pages. */
    uint64_t owed_pages;    /* Of live blocks. */
    uint64_t unmade_faults; /* Those, and the pages that were given back while still owed. */
} rig_gauge;

struct rig_replay {
    rig_job job;
    const rig_allocator_table *table;
    rig_allocator *allocator;
    bool created;
    bool foreign; /* Its calls are watched for hangs, and its grants are checked. */
    rig_device *device;
    const rig_device_counters *counters;
    rig_block *blocks; /* By slot. */
    rig_block retry;   /* What the latest FAILED event to be served was given. */
    size_t retry_end;  /* The number of the event after it, or 0. */
    size_t position;
    /* Its reserved bytes are a native allocator's own. The target's are added on request. */
    rig_outcome outcome;
    rig_status failure; /* Why it stopped, or RIG_OK. */
    rig_message breach; /* How the allocator broke its contract, or empty. */

    RIG_ARRAY(rig_late_free) late_frees;
    rig_map late_by_slot; /* Indexes `late_frees`. */
    RIG_ARRAY(rig_late_queue) late_by_stream;
    RIG_ARRAY(uint32_t) finished_late; /* Scratch, with room for an index of each late free. */
    uint64_t progress_cursor;          /* For the target's `next_progress`. */
    uint64_t waits_seen;
    rig_gauge gauge;
};

/* start.c: opens the device and the allocator, restoring the recorded start if the job wants it. */
bool rig_replay_start(rig_replay *replay, GError **error);
void rig_replay_shut_down(rig_replay *replay);
/* The outcome before the first event. */
rig_outcome rig_blank_outcome(void);

/* replay.c: passes on a FLUSH or a RETIRE_POOL. */
void rig_replay_tidy(const rig_replay *replay, const rig_event *event);
/* Ends the replay at an event. Returns false. */
bool rig_replay_stop_at(rig_replay *replay, const rig_event *event, rig_status status);

/* contract.c. Each returns RIG_OK, or RIG_INVALID with the replay's `breach` set. */
/* Checks a block that is not yet in the books. */
rig_status rig_check_grant(rig_replay *replay, uint64_t bytes, uint64_t granted_bytes);
rig_status rig_check_reserved(rig_replay *replay, uint64_t reserved_bytes, uint64_t live_bytes);

/* gauge.c. RIG_OUT_OF_MEMORY means that a native allocator has passed the job's bounds. */
rig_status rig_gauge_start(rig_replay *replay);
rig_status rig_gauge_read(rig_replay *replay);
/* Touches a new block, and takes a reading if one is due. */
rig_status rig_gauge_use(rig_replay *replay, const rig_event *event);
/* Ends the credit of an event's block: just after its free, or at any time before. */
void rig_gauge_settle(rig_replay *replay, const rig_event *event);
/* How many bytes may be allocated between two readings. */
uint64_t rig_gauge_step_bytes(const rig_replay *replay);

/* late.c */
rig_status rig_late_begin(rig_replay *replay, const rig_event *event);
void rig_late_complete(rig_replay *replay, uint32_t slot);
/* Ends the frees whose work an allocator's wait has finished early. */
void rig_late_sweep(rig_replay *replay);
/* Waits for all streams and ends every late free. */
void rig_late_drain(rig_replay *replay);
void rig_late_clear(rig_replay *replay);

/* figures.c */
rig_allocator_figures rig_replay_figures(const rig_replay *replay, bool may_walk);
rig_fragmentation rig_replay_fragmentation(const rig_replay *replay, bool may_walk);
void rig_replay_track_worst(rig_replay *replay);

/* Enters a block in the books. */
static inline void rig_replay_count_block(rig_replay *replay, uint64_t bytes,
                                          uint64_t granted_bytes, bool live) {
    rig_usage *now = &replay->outcome.now;
    rig_usage *peak = &replay->outcome.peak;
    now->live_bytes += live ? bytes : 0;
    now->requested_bytes += bytes;
    now->allocated_bytes += granted_bytes;
    peak->live_bytes = MAX(peak->live_bytes, now->live_bytes);
    peak->requested_bytes = MAX(peak->requested_bytes, now->requested_bytes);
    peak->allocated_bytes = MAX(peak->allocated_bytes, now->allocated_bytes);
}

static inline void rig_replay_uncount_block(rig_replay *replay, uint64_t bytes,
                                            uint64_t granted_bytes, bool live) {
    replay->outcome.now.live_bytes -= live ? bytes : 0;
    replay->outcome.now.requested_bytes -= bytes;
    replay->outcome.now.allocated_bytes -= granted_bytes;
}

#endif
