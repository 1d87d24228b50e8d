/* A pattern is a small program that makes and drops tensors. Running it yields a trace.
 *
 * Its calls cannot fail. If the harness can take no more, rig_next_step ends the loop. */
#ifndef ALLOCRIG_PATTERN_H
#define ALLOCRIG_PATTERN_H

#include "option.h"
#include "status.h"
#include "target.h"

#include <stddef.h>

/* Names a block. 0 is no block, and dropping it does nothing. */
typedef uint64_t rig_tensor;

typedef enum {
    RIG_DO_NEW,
    RIG_DO_DROP,
    RIG_DO_DROP_IN_USE,
    RIG_DO_FINISH,
    RIG_DO_KEEP,
    RIG_DO_DROP_KEPT,
    RIG_DO_REFUSED,
    RIG_DO_EMPTY_CACHE,
    RIG_DO_TAKE_OUTSIDE,
    RIG_DO_RETURN_OUTSIDE,
    RIG_DO_NEXT_STEP,
} rig_action;

/* The pattern's own source line becomes the stack of what it does there. */
typedef struct {
    const char *file, *function;
    uint32_t line;
} rig_source_line;

typedef struct rig_program rig_program;
struct rig_program {
    const rig_value *values; /* One for each of the pattern's own options. */
    const char *target;      /* The name of the target that will replay it. */
    bool fixed;              /* Run with the fix applied. */
    uint64_t step, steps;    /* The current step, from 0, and how many there are. */
    rig_stream stream;       /* Set these to work on another stream or thread. */
    uint32_t thread;
    uint64_t random_state;

    uint64_t (*act)(rig_program *program, rig_action action, uint64_t operand,
                    const rig_source_line *line);
    /* Zeroed memory that lasts as long as the program. Return at once if it is NULL. */
    void *(*scratch)(rig_program *program, size_t count, size_t item_bytes);
};

#define rig_act(program, action, operand)                                                          \
    (program)->act(program, action, operand, &(rig_source_line){__FILE__, __func__, __LINE__})

/* The condition of the main loop. It marks the end of the step before. */
#define rig_next_step(program) rig_act(program, RIG_DO_NEXT_STEP, 0)

#define rig_new(program, bytes) rig_act(program, RIG_DO_NEW, bytes)
#define rig_drop(program, tensor) (void)rig_act(program, RIG_DO_DROP, tensor)
#define rig_temporary(program, bytes) rig_drop(program, rig_new(program, bytes))
/* `variable = op(variable)`: the result is made before the old value goes. */
#define rig_replace(program, variable, bytes)                                                      \
    do {                                                                                           \
        rig_tensor rig_result = rig_new(program, bytes);                                           \
        rig_drop(program, variable);                                                               \
        (variable) = rig_result;                                                                   \
    } while (0)

/* Drops a tensor that work on the current stream still uses, until rig_finish. */
#define rig_drop_in_use(program, tensor) (void)rig_act(program, RIG_DO_DROP_IN_USE, tensor)
#define rig_finish(program, tensor) (void)rig_act(program, RIG_DO_FINISH, tensor)

/* One list of tensors, for an autograd graph, a traceback or garbage. */
#define rig_keep(program, tensor) (void)rig_act(program, RIG_DO_KEEP, tensor)
#define rig_drop_kept(program) (void)rig_act(program, RIG_DO_DROP_KEPT, 0)

/* A request that the reporter's allocator refused. */
#define rig_refused(program, bytes) (void)rig_act(program, RIG_DO_REFUSED, bytes)
#define rig_empty_cache(program) (void)rig_act(program, RIG_DO_EMPTY_CACHE, 0)
/* Device memory that the allocator never sees. */
#define rig_take_outside(program, bytes) rig_act(program, RIG_DO_TAKE_OUTSIDE, bytes)
#define rig_return_outside(program, block) (void)rig_act(program, RIG_DO_RETURN_OUTSIDE, block)

/* SplitMix64, so that a seed gives the same trace on every machine. */
static inline uint64_t rig_random(rig_program *program) {
    uint64_t bits = program->random_state += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ (bits >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ (bits >> 27)) * UINT64_C(0x94d049bb133111eb);
    return bits ^ (bits >> 31);
}

/* Both ends are included. `high` must be below UINT64_MAX. */
static inline uint64_t rig_random_between(rig_program *program, uint64_t low, uint64_t high) {
    uint64_t choices = high < low ? 1 : high - low + 1;
    return low + (choices > 1 ? rig_random(program) % choices : 0);
}

typedef struct {
    const char *name;
    const char *summary;
    /* What was reported and where, the real cause, and the fix. NULL in a synthetic load. */
    const char *report, *source, *cause, *fix;
    bool has_fixed_variant;
    /* What `diagnose NAME` answers, given `shown_with`: text that follows NAME, or NULL. */
    const char *verdict, *shown_with;
    bool on_host;
    uint64_t steps; /* The default. Every pattern also takes `steps` and `seed`. */
    const rig_option *options;
    void (*run)(rig_program *program);
} rig_pattern;

#endif
