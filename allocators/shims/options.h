/* The order of the options that the program (harness/replay/shim.c) hands to each shim. */
#ifndef ALLOCRIG_SHIMS_OPTIONS_H
#define ALLOCRIG_SHIMS_OPTIONS_H

enum { RIG_SHIM_PYTHON };

enum { RIG_TORCH_CONF = RIG_SHIM_PYTHON + 1 };

enum {
    RIG_RMM_RESOURCE = RIG_SHIM_PYTHON + 1,
    RIG_RMM_INITIAL,
    RIG_RMM_MAXIMUM,
    RIG_RMM_SIZE,
    RIG_RMM_SMALLEST_BIN,
    RIG_RMM_LARGEST_BIN,
};

enum { RIG_RMM_POOL, RIG_RMM_ARENA, RIG_RMM_BINNING };

#endif
