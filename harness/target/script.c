#include "target/script.h"

typedef struct {
    uint64_t address, bytes;
    uint64_t range_address; /* 0 for a region. */
} growth;

void rig_script_start(rig_script *script, const rig_device_setup *setup) {
    const rig_recording *recording = setup->trace ? &setup->trace->recording : NULL;
    bool usable = recording && (setup->restoring || recording->segments.count == 0);
    *script = (rig_script){.recording = usable ? recording : NULL};
}

/* Releases are passed over: their order within a flush changes nothing. */
static bool next_growth(rig_script *script, growth *next) {
    const rig_recording *recording = script->recording;
    if (script->next_segment < recording->segments.count) {
        const rig_start_segment *segment = &recording->segments.items[script->next_segment];
        *next = (growth){segment->address, segment->bytes, segment->range_address};
        return true;
    }
    for (; script->next_call < recording->calls.count; script->next_call++) {
        const rig_recorded_call *call = &recording->calls.items[script->next_call];
        if (call->kind == RIG_RECORDED_ACQUIRE || call->kind == RIG_RECORDED_MAP) {
            /* The first mapping in a new range is at its start. */
            *next = (growth){call->address, call->bytes,
                             call->kind == RIG_RECORDED_MAP ? call->address : 0};
            return true;
        }
    }
    return false;
}

static bool matches(const rig_script *script, const rig_call *call, const growth *next) {
    if (call->kind == RIG_CALL_ACQUIRE)
        return !next->range_address && call->bytes == next->bytes;
    if (call->kind == RIG_CALL_RESERVE_RANGE)
        return next->range_address != 0;
    return next->range_address && call->address == next->address + script->mapped_bytes;
}

bool rig_script_follow(rig_script *script, rig_call *call) {
    if (!script->recording || (call->kind != RIG_CALL_ACQUIRE &&
                               call->kind != RIG_CALL_RESERVE_RANGE && call->kind != RIG_CALL_MAP))
        return false;
    growth next;
    if (!next_growth(script, &next) || !matches(script, call, &next)) {
        rig_script_stop(script);
        return false;
    }
    if (call->kind == RIG_CALL_RESERVE_RANGE) {
        call->address = next.range_address;
        return true;
    }
    script->mapped_bytes += call->bytes;
    if (script->mapped_bytes >= next.bytes) {
        script->mapped_bytes = 0;
        bool restoring = script->next_segment < script->recording->segments.count;
        ++*(restoring ? &script->next_segment : &script->next_call);
    }
    if (call->kind == RIG_CALL_ACQUIRE)
        call->address = next.address;
    return call->kind == RIG_CALL_ACQUIRE;
}
