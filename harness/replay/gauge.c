/* Readings of a real target: resident memory and page faults, or a GPU driver's own view. They are
 * also the only measure of what a native allocator holds.
 *
 * A reading costs a system call. On the host one is taken for each step of bytes allocated, which
 * is the most by which a peak can be missed. On a GPU one follows each allocation that may have
 * reached the driver. */
#include "replay/state.h"
#include "target/host_memory.h"

#include <unistd.h>

#define SMALLEST_STEP_BYTES (64 * RIG_KIB)
/* A block is touched a piece at a time, so that the replay can stop before the machine is full. */
#define PIECE_BYTES (128 * RIG_MIB)
/* Once an allocator has given this much back to the kernel, blocks are touched on credit. */
#define CHURN_BYTES (256 * RIG_MIB)

enum { STEPS_TO_THE_PEAK = 512 };

static bool is_native(const rig_replay *replay) {
    return replay->table->kind == RIG_KIND_NATIVE;
}

rig_status rig_gauge_start(rig_replay *replay) {
    const rig_job *job = &replay->job;
    g_free(replay->gauge.owed_by_slot);
    replay->gauge =
        (rig_gauge){.on = !job->target->driver->simulated && (job->measured || is_native(replay))};
    if (!replay->gauge.on)
        return RIG_OK;
    size_t slots = job->trace->summary.slots;
    uint64_t *owed = replay->gauge.owed_by_slot = g_try_new0(uint64_t, slots + 1);
    if (!owed)
        return RIG_NO_HOST_MEMORY;
    /* These tables are the harness's memory, so they must be resident beforehand. */
    rig_device_touch(replay->device, (uintptr_t)replay->blocks, slots * sizeof *replay->blocks);
    rig_device_touch(replay->device, (uintptr_t)owed, slots * sizeof *owed);
    replay->outcome.system.used_bytes = replay->outcome.system.peak_used_bytes = 0;
    return rig_device_probe(replay->device, &replay->gauge.start);
}

static uint64_t growth(uint64_t now, uint64_t start) {
    return now - MIN(now, start);
}

/* What the system shows a native allocator to hold. Where blocks are not touched, that is what it
 * has mapped, but growth alone would miss the mappings that it had before the start. */
static uint64_t observed_bytes(const rig_replay *replay, const rig_probe *probe) {
    uint64_t bytes = replay->outcome.system.used_bytes;
    if (!probe->mapped_bytes)
        return bytes;
    uint64_t mapped_bytes = growth(probe->mapped_bytes, replay->gauge.start.mapped_bytes);
    return MAX(bytes, MAX(mapped_bytes, replay->outcome.now.allocated_bytes));
}

/* No target stands between a native allocator and its memory, so bounds apply after the fact. */
static rig_status charge_native(rig_replay *replay, const rig_probe *probe) {
    rig_outcome *outcome = &replay->outcome;
    uint64_t bytes = replay->table->reserved_bytes
                         ? replay->table->reserved_bytes(replay->allocator)
                         : observed_bytes(replay, probe);
    /* A GPU allocator answers 0 when its driver fails it, which is no fault of its own. */
    bool stated =
        replay->table->reserved_bytes && (bytes || replay->job.target->driver->host_memory);
    if (stated && rig_check_reserved(replay, bytes, outcome->now.live_bytes) != RIG_OK)
        return RIG_INVALID;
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
    rig_watchdog_tick();
    rig_gauge *gauge = &replay->gauge;
    rig_probe probe;
    rig_status status = rig_device_probe(replay->device, &probe);
    if (status != RIG_OK)
        return status;
    uint64_t page_bytes = (uint64_t)getpagesize();
    uint64_t owed_bytes = gauge->owed_pages * page_bytes;
    probe.used_bytes += owed_bytes;
    gauge->unread_bytes = 0;
    gauge->calls_read = replay->counters->calls;
    rig_system_usage *system = &replay->outcome.system;
    system->used_bytes = growth(probe.used_bytes, gauge->start.used_bytes);
    system->peak_used_bytes = MAX(system->peak_used_bytes, system->used_bytes);
    if (probe.page_faults != RIG_UNKNOWN)
        system->page_faults = probe.page_faults - gauge->start.page_faults + gauge->unmade_faults;
    gauge->on_credit |=
        probe.skips_churn && system->page_faults * page_bytes > system->used_bytes + CHURN_BYTES;
    if (probe.spare_bytes <= owed_bytes)
        return RIG_NO_HOST_MEMORY;
    return is_native(replay) ? charge_native(replay, &probe) : RIG_OK;
}

uint64_t rig_gauge_step_bytes(const rig_replay *replay) {
    return MAX(SMALLEST_STEP_BYTES, replay->job.trace->summary.peak_live_bytes / STEPS_TO_THE_PEAK);
}

static void touch_piece(rig_replay *replay, uint32_t slot, uint64_t offset, uint64_t bytes) {
    rig_gauge *gauge = &replay->gauge;
    uint64_t address = replay->blocks[slot].address + offset;
    if (!gauge->on_credit) {
        rig_device_touch(replay->device, address, bytes);
        return;
    }
    uint64_t pages = rig_touch_on_credit(address, bytes);
    gauge->owed_by_slot[slot] += pages;
    gauge->owed_pages += pages;
    gauge->unmade_faults += pages;
}

void rig_gauge_settle(rig_replay *replay, const rig_event *event) {
    rig_gauge *gauge = &replay->gauge;
    uint64_t *owed = &gauge->owed_by_slot[event->slot];
    if (*owed == 0)
        return;
    uint64_t paid = rig_settle_credit(replay->blocks[event->slot].address, event->bytes);
    gauge->unmade_faults -= MIN(paid, *owed);
    gauge->owed_pages -= *owed;
    *owed = 0;
}

rig_status rig_gauge_use(rig_replay *replay, const rig_event *event) {
    rig_gauge *gauge = &replay->gauge;
    if (replay->table->flags & RIG_NO_MEMORY)
        return RIG_OK;
    if (!replay->job.target->driver->host_memory)
        return is_native(replay) || gauge->calls_read != replay->counters->calls
                   ? rig_gauge_read(replay)
                   : RIG_OK;
    rig_status status = RIG_OK;
    for (uint64_t done = 0; done < event->bytes && status == RIG_OK; done += PIECE_BYTES) {
        uint64_t piece_bytes = MIN(event->bytes - done, PIECE_BYTES);
        touch_piece(replay, event->slot, done, piece_bytes);
        gauge->unread_bytes += piece_bytes;
        if (gauge->unread_bytes >= rig_gauge_step_bytes(replay))
            status = rig_gauge_read(replay);
    }
    return status;
}
