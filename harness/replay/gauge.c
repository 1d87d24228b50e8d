/* Readings of a real target: resident memory and page faults, or a GPU driver's own view. They are
 * also the only measure of what a native allocator holds.
 *
 * A reading costs a system call. On the host one is taken for each step of bytes allocated, which
 * is the most by which a peak can be missed. On a GPU one follows each allocation that may have
 * reached the driver. */
#include "replay/state.h"

#define SMALLEST_STEP_BYTES (64 * RIG_KIB)
/* A block is touched a piece at a time, so that the replay can stop before the machine is full. */
#define PIECE_BYTES (128 * RIG_MIB)

enum { STEPS_TO_THE_PEAK = 512 };

static bool is_native(const rig_replay *replay) {
    return replay->table->kind == RIG_KIND_NATIVE;
}

rig_status rig_gauge_start(rig_replay *replay) {
    const rig_job *job = &replay->job;
    replay->gauge =
        (rig_gauge){.on = !job->target->driver->simulated && (job->measured || is_native(replay))};
    if (!replay->gauge.on)
        return RIG_OK;
    /* The table of blocks is the harness's memory, so it must be resident beforehand. */
    rig_device_touch(replay->device, (uintptr_t)replay->blocks,
                     job->trace->summary.slots * sizeof *replay->blocks);
    replay->outcome.system.used_bytes = replay->outcome.system.peak_used_bytes = 0;
    return rig_device_probe(replay->device, &replay->gauge.start);
}

static uint64_t growth(uint64_t now, uint64_t start) {
    return now - MIN(now, start);
}

/* No target stands between a native allocator and its memory, so bounds apply after the fact. */
static rig_status charge_native(rig_replay *replay, const rig_probe *probe) {
    rig_outcome *outcome = &replay->outcome;
    uint64_t bytes = replay->table->reserved_bytes
                         ? replay->table->reserved_bytes(replay->allocator)
                         : growth(probe->held_bytes, replay->gauge.start.held_bytes);
    /* Its first blocks may lie in pages that it had before the start. */
    bytes = MAX(bytes, outcome->now.requested_bytes);
    const rig_bounds *bounds = &replay->job.bounds;
    if (bytes > growth(bounds->capacity_bytes, replay->counters->outside_bytes) ||
        (bytes > bounds->limit_bytes && !(replay->table->flags & RIG_APPLIES_LIMIT)))
        return RIG_OUT_OF_MEMORY;
    outcome->now.reserved_bytes = bytes;
    outcome->peak.reserved_bytes = MAX(outcome->peak.reserved_bytes, bytes);
    outcome->peak.reserved_bytes = MAX(outcome->peak.reserved_bytes, outcome->peak.requested_bytes);
    return RIG_OK;
}

rig_status rig_gauge_read(rig_replay *replay) {
    rig_gauge *gauge = &replay->gauge;
    rig_probe probe;
    rig_status status = rig_device_probe(replay->device, &probe);
    if (status != RIG_OK)
        return status;
    gauge->unread_bytes = 0;
    gauge->calls_read = replay->counters->calls;
    rig_system_usage *system = &replay->outcome.system;
    system->used_bytes = growth(probe.used_bytes, gauge->start.used_bytes);
    system->peak_used_bytes = MAX(system->peak_used_bytes, system->used_bytes);
    if (probe.page_faults != RIG_UNKNOWN)
        system->page_faults = probe.page_faults - gauge->start.page_faults;
    if (probe.exhausted)
        return RIG_NO_HOST_MEMORY;
    return is_native(replay) ? charge_native(replay, &probe) : RIG_OK;
}

uint64_t rig_gauge_step_bytes(const rig_replay *replay) {
    return MAX(SMALLEST_STEP_BYTES, replay->job.trace->summary.peak_live_bytes / STEPS_TO_THE_PEAK);
}

rig_status rig_gauge_use(rig_replay *replay, const rig_block *block, uint64_t bytes) {
    rig_gauge *gauge = &replay->gauge;
    if (replay->table->flags & RIG_NO_MEMORY)
        return RIG_OK;
    if (!replay->job.target->driver->host_memory)
        return is_native(replay) || gauge->calls_read != replay->counters->calls
                   ? rig_gauge_read(replay)
                   : RIG_OK;
    rig_status status = RIG_OK;
    for (uint64_t done = 0; done < bytes && status == RIG_OK; done += PIECE_BYTES) {
        uint64_t piece_bytes = MIN(bytes - done, PIECE_BYTES);
        rig_device_touch(replay->device, block->address + done, piece_bytes);
        gauge->unread_bytes += piece_bytes;
        if (gauge->unread_bytes >= rig_gauge_step_bytes(replay))
            status = rig_gauge_read(replay);
    }
    return status;
}
