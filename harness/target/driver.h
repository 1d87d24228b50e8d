/* The part of a target that differs from one kind of device to the next: it carries out calls.
 * Counting, limits and the order of queued work are the same for all, and are in device.c. */
#ifndef ALLOCRIG_TARGET_DRIVER_H
#define ALLOCRIG_TARGET_DRIVER_H

#include "base/options.h"
#include "trace/trace.h"

#include <allocrig/target.h>

/* Named after the members of rig_target that make them. */
typedef enum {
    RIG_CALL_ACQUIRE,
    RIG_CALL_RELEASE,
    RIG_CALL_RESERVE_RANGE,
    RIG_CALL_DROP_RANGE,
    RIG_CALL_CREATE_PAGE,
    RIG_CALL_DESTROY_PAGE,
    RIG_CALL_MAP,
    RIG_CALL_UNMAP,
    RIG_CALL_RECORD_FENCE, /* The calls from here on do not count as driver calls. */
    RIG_CALL_QUERY_FENCE,
    RIG_CALL_WAIT_FENCE,
    RIG_CALL_JOIN_FENCE,
    RIG_CALL_DESTROY_FENCE,
    RIG_CALL_SYNCHRONIZE,
} rig_call_kind;

typedef struct {
    rig_call_kind kind;
    uint64_t address; /* The driver sets it in ACQUIRE and RESERVE_RANGE. */
    uint64_t bytes;
    uint64_t handle; /* Of the page or fence. The driver sets it in CREATE_PAGE and RECORD_FENCE. */
    uint64_t serial; /* Of the page or fence: unique on this device, whatever the driver. */
    rig_stream stream;
    bool passed; /* True on entry to QUERY_FENCE. The driver clears it if work is left. */
} rig_call;

typedef struct rig_driver_state rig_driver_state;
typedef struct rig_target_spec rig_target_spec;

typedef struct {
    const rig_target_spec *spec;
    uint64_t card_bytes;     /* The size of the card to stand in for, or 0 for the driver's own. */
    uint64_t capacity_bytes; /* Hard limit on reserved plus outside bytes. May be RIG_UNLIMITED. */
    uint64_t limit_bytes;    /* Hard limit on reserved bytes. May be RIG_UNLIMITED. */
    const rig_trace *trace;  /* What will be replayed. May be NULL. */
    bool restoring;          /* The first calls will rebuild the trace's starting segments. */
} rig_device_setup;

typedef struct {
    const char *name;
    const char *summary;
    bool simulated;
    bool host_memory; /* As in rig_target. */
    const rig_option *options;
    /* Fills in the constants of `target`, whose limits start as RIG_UNLIMITED. */
    rig_driver_state *(*open)(const rig_device_setup *setup, rig_target *target, GError **error);
    void (*close)(rig_driver_state *state);
    /* Calls come one at a time. RIG_OUT_OF_MEMORY is a refusal; any other failure ends the replay.
     */
    rig_status (*call)(rig_driver_state *state, rig_call *call, rig_message *why);
    /* May be NULL. Returns how long the real device would take over a call. */
    double (*seconds)(const rig_call *call);
} rig_driver;

/* Ends with NULL. The first is the default. */
extern const rig_driver *const rig_drivers[];

/* A target as the user named it: `NAME[,key:value...]`. */
struct rig_target_spec {
    char *text;
    const rig_driver *driver;
    rig_settings settings;
};

/* NULL names the default. */
rig_target_spec *rig_target_spec_parse(const char *text, GError **error);
void rig_target_spec_free(rig_target_spec *spec);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(rig_target_spec, rig_target_spec_free)

#endif
