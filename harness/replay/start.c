/* Setting a replay up, and taking it down. */
#include "replay/release.h"
#include "replay/state.h"

#include <math.h>

static bool wants_restoring(const rig_job *job) {
    const rig_recording *recording = &job->trace->recording;
    if (job->start_empty || !job->allocator->table.restore || recording->segments.count == 0)
        return false;
    g_autoptr(rig_allocator_spec) recorded = rig_recorded_allocator(job->trace);
    if (!recorded || !rig_allocator_specs_agree(recorded, job->allocator))
        return false;

    /* A run under this cap cannot have got into a state above it, but for one mapped page. */
    uint64_t bytes = 0;
    bool paged = false;
    for (size_t i = 0; i < recording->segments.count; i++) {
        bytes += recording->segments.items[i].bytes;
        paged |= recording->segments.items[i].range_address != 0;
    }
    return bytes - MIN(bytes, paged ? 20 * RIG_MIB : 0) <= job->bounds.limit_bytes;
}

static rig_status restore_segments(rig_replay *replay, rig_saved_block *saved) {
    const rig_trace *trace = replay->job.trace;
    const rig_recording *recording = &trace->recording;
    size_t block = 0;
    for (size_t i = 0; i < recording->segments.count; i++) {
        const rig_start_segment *start = &recording->segments.items[i];
        size_t first = block;
        for (; block < trace->inherited &&
               recording->addresses.items[block] < start->address + start->bytes;
             block++) {
            saved[block] = (rig_saved_block){
                recording->addresses.items[block], trace->events.items[block].bytes,
                recording->granted_bytes.count ? recording->granted_bytes.items[block]
                                               : RIG_UNKNOWN};
        }
        rig_saved_segment segment = {start->address, start->bytes, start->range_address,
                                     trace->origins.items[start->origin], start->small};
        /* Sealing gives the inherited blocks the first slots, in order. */
        rig_status status = replay->table->restore(replay->allocator, &segment, saved + first,
                                                   block - first, replay->blocks + first);
        if (status != RIG_OK)
            return status;
    }
    return RIG_OK;
}

static bool order_elders(const rig_replay *replay) {
    const rig_job *job = &replay->job;
    if (!rig_is_torch_model(replay->table))
        return true;
    unsigned release = rig_job_release(job);
    const rig_elder_order *order = job->elders ? job->elders : &job->trace->recording.elders;
    bool holds = order->release &&
                 torch_rules_of(order->release).ties == torch_rules_of(release).ties &&
                 order->oldest_first.count == torch_count_elders(replay->allocator);
    return torch_order_elders(replay->allocator, holds ? order->oldest_first.items : NULL,
                              job->guide);
}

static bool restore(rig_replay *replay) {
    const rig_trace *trace = replay->job.trace;
    g_autofree rig_saved_block *saved = g_try_new0(rig_saved_block, trace->inherited + 1);
    if (!saved || restore_segments(replay, saved) != RIG_OK || !order_elders(replay))
        return false;
    for (size_t i = 0; i < trace->inherited; i++) {
        rig_replay_count_block(replay, saved[i].requested_bytes, replay->blocks[i].bytes, true);
        if (replay->gauge.on && replay->failure == RIG_OK)
            replay->failure = rig_gauge_use(replay, &replay->job.trace->events.items[i]);
    }
    replay->position = trace->inherited;
    replay->outcome.restored = true;
    if (replay->job.measured)
        rig_replay_track_worst(replay);
    if (trace->summary.peak_event < trace->inherited)
        replay->outcome.at_peak = rig_replay_fragmentation(replay, true);
    return true;
}

/* What a policy takes as it starts is its own. What a library takes as it loads is not, but the
 * heap that it maps for its first request is, as the trace's blocks will lie there. */
static rig_status create_allocator(rig_replay *replay, const rig_allocator_setup *setup,
                                   rig_message *why) {
    const rig_allocator_table *table = replay->table;
    bool native = table->kind == RIG_KIND_NATIVE;
    bool loads = native && table->check && setup->target->host_memory;
    rig_status status = loads ? table->check(setup->values, why) : RIG_OK;
    if (status == RIG_OK)
        status = rig_gauge_start(replay);
    if (status == RIG_OK)
        status = table->create(setup, &replay->allocator, why);
    replay->created = status == RIG_OK;
    if (!replay->created || !native)
        return status;
    uint64_t mapped_bytes = replay->gauge.start.mapped_bytes;
    status = rig_gauge_start(replay);
    replay->gauge.start.mapped_bytes = MIN(replay->gauge.start.mapped_bytes, mapped_bytes);
    return status;
}

static bool open_parts(rig_replay *replay, bool restoring, GError **error) {
    const rig_job *job = &replay->job;
    const rig_allocator_table *table = replay->table;
    bool applies_limit = table->flags & RIG_APPLIES_LIMIT;
    rig_device_setup device_setup = {
        .spec = job->target,
        .card_bytes = job->bounds.card_bytes,
        .capacity_bytes = job->bounds.capacity_bytes,
        .limit_bytes = applies_limit ? RIG_UNLIMITED : job->bounds.limit_bytes,
        .trace = job->trace,
        .restoring = restoring,
    };
    replay->device = rig_device_open(&device_setup, error);
    if (!replay->device)
        return false;
    rig_device_watch(replay->device, &job->watcher);
    replay->counters = rig_device_read(replay->device);

    unsigned release = rig_job_release(job);
    torch_release_text name = torch_release_name(release);
    g_autofree rig_value *values = release ? rig_values_for_release(job->allocator, &name) : NULL;
    rig_allocator_setup setup = {
        .target = rig_device_target(replay->device),
        .values = values ? values : job->allocator->settings.values,
        .limit_bytes = job->bounds.limit_bytes,
        .measured = job->measured,
        .on_miss = job->on_miss,
        .context = job->context,
    };
    rig_message why = {0};
    rig_status status = create_allocator(replay, &setup, &why);
    return rig_device_check(replay->device, error) &&
           rig_check_status(status, job->allocator->text, &why, error);
}

rig_outcome rig_blank_outcome(void) {
    const rig_fragmentation unknown = {NAN, NAN, RIG_UNKNOWN};
    return (rig_outcome){.at_peak = unknown,
                         .worst = unknown,
                         .oom_event = RIG_NO_EVENT,
                         .system = {RIG_UNKNOWN, RIG_UNKNOWN, RIG_UNKNOWN}};
}

bool rig_replay_start(rig_replay *replay, GError **error) {
    replay->outcome = rig_blank_outcome();
    if (!rig_allocator_suits(replay->table, replay->job.target, error))
        return false;
    if (wants_restoring(&replay->job)) {
        if (!open_parts(replay, true, error))
            return false;
        if (restore(replay))
            return true;
        rig_replay_shut_down(replay);
    }
    return open_parts(replay, false, error);
}

/* It outlives the replay, and the next one in this process should not inherit its memory. */
static void empty_native(rig_replay *replay) {
    rig_replay_rewind(replay);
    if (replay->table->flush)
        replay->table->flush(replay->allocator);
}

void rig_replay_shut_down(rig_replay *replay) {
    if (replay->created) {
        if (replay->table->kind == RIG_KIND_NATIVE)
            empty_native(replay);
        rig_target *target = rig_device_target(replay->device);
        target->synchronize(target);
        replay->table->destroy(replay->allocator);
    }
    replay->created = false;
    g_clear_pointer(&replay->device, rig_device_close);
}
