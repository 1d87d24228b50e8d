#include "vgpu/cards.h"

#include <string.h>
#include <strings.h>

#define KIB 1024
#define MIB (1024 * KIB)

/* What follows from a compute capability. */
#define CAPABILITY(major_, minor_, threads, blocks, shared_kib, opt_in_kib)                        \
    .major = (major_), .minor = (minor_), .threads_per_multiprocessor = (threads),                 \
    .blocks_per_multiprocessor = (blocks), .shared_bytes_per_multiprocessor = (shared_kib)*KIB,    \
    .shared_bytes_per_block_opt_in = (opt_in_kib)*KIB
#define SM_70 CAPABILITY(7, 0, 2048, 32, 96, 96)
#define SM_75 CAPABILITY(7, 5, 1024, 16, 64, 64)
#define SM_80 CAPABILITY(8, 0, 2048, 32, 164, 163)
#define SM_86 CAPABILITY(8, 6, 1536, 16, 100, 99)
#define SM_89 CAPABILITY(8, 9, 1536, 24, 100, 99)
#define SM_90 CAPABILITY(9, 0, 2048, 32, 228, 227)
#define SM_100 CAPABILITY(10, 0, 2048, 32, 228, 227)
#define SM_120 CAPABILITY(12, 0, 1536, 24, 100, 99)

#define CHIP(multiprocessors_, l2_mib, mhz, memory_mhz, bits)                                      \
    .multiprocessors = (multiprocessors_), .l2_bytes = (int)((l2_mib)*MIB),                        \
    .clock_khz = (mhz)*1000, .memory_clock_khz = (memory_mhz)*1000, .bus_bits = (bits)
#define PEERS .peer_access = true

const rig_card rig_cards[] = {
    {"h100", "NVIDIA H100 80GB HBM3", 85017493504, SM_90, CHIP(132, 50, 1980, 2619, 5120), PEERS},
    {"h200", "NVIDIA H200", 150109880320, SM_90, CHIP(132, 60, 1980, 3201, 6016), PEERS},
    {"b200", "NVIDIA B200", 191502876672, SM_100, CHIP(148, 126.5, 1965, 3996, 7680), PEERS},
    {"a100", "NVIDIA A100-SXM4-80GB", 84986036224, SM_80, CHIP(108, 40, 1410, 1593, 5120), PEERS},
    {"a100-40gb", "NVIDIA A100-SXM4-40GB", 42298834944, SM_80, CHIP(108, 40, 1410, 1215, 5120),
     PEERS},
    {"v100", "Tesla V100-SXM2-16GB", 16935682048, SM_70, CHIP(80, 6, 1530, 877, 4096), PEERS},
    {"v100-32gb", "Tesla V100-SXM2-32GB", 34072559616, SM_70, CHIP(80, 6, 1530, 877, 4096), PEERS},
    {"t4", "Tesla T4", 15655829504, SM_75, CHIP(40, 4, 1590, 5001, 256), PEERS},
    {"a10", "NVIDIA A10", 23609475072, SM_86, CHIP(72, 6, 1695, 6251, 384), PEERS},
    {"a40", "NVIDIA A40", 47608692736, SM_86, CHIP(84, 6, 1740, 7251, 384), PEERS},
    {"l4", "NVIDIA L4", 23583784960, SM_89, CHIP(58, 48, 2040, 6251, 192), PEERS},
    {"l40s", "NVIDIA L40S", 47576711168, SM_89, CHIP(142, 96, 2520, 9001, 384), PEERS},
    {"rtx3090", "NVIDIA GeForce RTX 3090", 25206325248, SM_86, CHIP(82, 6, 1860, 9751, 384)},
    {"rtx4090", "NVIDIA GeForce RTX 4090", 25250627584, SM_89, CHIP(128, 72, 2520, 10501, 384)},
    {"rtx5090", "NVIDIA GeForce RTX 5090", 33677180928, SM_120, CHIP(170, 96, 2655, 14001, 512)},
    {NULL},
};

static bool same_name(const char *typed, const char *name) {
    for (;; typed++, name++) {
        typed += strspn(typed, " -_");
        name += strspn(name, " -_");
        if (strncasecmp(typed, name, 1) != 0)
            return false;
        if (!*name)
            return true;
    }
}

const rig_card *rig_card_find(const char *name) {
    for (const rig_card *card = rig_cards; card->name; card++) {
        if (same_name(name, card->name) || same_name(name, card->full_name))
            return card;
    }
    return NULL;
}
