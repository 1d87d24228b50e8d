/* SplitMix64. Every random choice in a stress run comes from one of these, and so from the seed. */
#ifndef ALLOCRIG_STRESS_RANDOM_H
#define ALLOCRIG_STRESS_RANDOM_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    uint64_t state;
} rig_dice;

static inline uint64_t rig_dice_roll(rig_dice *dice) {
    uint64_t bits = dice->state += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

static inline uint64_t rig_dice_below(rig_dice *dice, uint64_t bound) {
    return (uint64_t)((__uint128_t)rig_dice_roll(dice) * bound >> 64);
}

static inline unsigned rig_dice_between(rig_dice *dice, unsigned lowest, unsigned highest) {
    return lowest + (unsigned)rig_dice_below(dice, highest - lowest + 1);
}

/* Never true for odds of 0. */
static inline bool rig_dice_one_in(rig_dice *dice, uint64_t odds) {
    return odds && rig_dice_below(dice, odds) == 0;
}

#endif
