/* PYTORCH_CUDA_ALLOC_CONF, and the sizes that follow from it. */
#ifndef ALLOCRIG_TORCH_SETTINGS_H
#define ALLOCRIG_TORCH_SETTINGS_H

#include "releases.h"

#include <allocrig/allocator.h>

#define TORCH_MIN_BLOCK_BYTES UINT64_C(512)
#define TORCH_SMALL_REQUEST_BYTES RIG_MIB
#define TORCH_SMALL_SEGMENT_BYTES (2 * RIG_MIB)

enum { TORCH_DIVISION_SLOTS = 16 };

typedef struct {
    torch_rules rules;
    bool expandable;
    bool rejects; /* throw_on_cudamalloc_oom */
    bool divided; /* Some entry of `divisions` has an effect. */
    uint64_t max_split_bytes;
    uint64_t max_rounding_bytes;
    uint64_t large_segment_bytes;
    double collect_threshold;
    double memory_fraction;
    double reserve;      /* The addresses of an expandable segment; 0 for the default. */
    bool reserve_in_gib; /* Otherwise it is a share of the device. */
    uint64_t divisions[TORCH_DIVISION_SLOTS]; /* For requests from 1 MiB, 2 MiB, 4 MiB, ... */
} torch_settings;

extern const rig_option torch_options[];

/* Refuses what the release that the values name refuses, or with none the newest. */
rig_status torch_settings_read(torch_settings *settings, const rig_value *values, rig_message *why);

static inline bool torch_has_quirk(const torch_settings *settings, unsigned quirk) {
    return settings->rules.quirks & quirk;
}

uint64_t torch_divided_bytes(const torch_settings *settings, uint64_t bytes);

/* Returns the size of block that a request needs. */
static inline uint64_t torch_block_bytes(const torch_settings *settings, uint64_t bytes) {
    return settings->divided ? torch_divided_bytes(settings, bytes)
                             : rig_round_up(bytes, TORCH_MIN_BLOCK_BYTES);
}

/* Returns the size of the segment that would be made for a block. */
uint64_t torch_segment_bytes(const torch_settings *settings, uint64_t block_bytes);

/* Returns the size of an expandable segment's range of addresses. */
uint64_t torch_range_bytes(const torch_settings *settings, uint64_t device_bytes,
                           uint64_t page_bytes);

#endif
