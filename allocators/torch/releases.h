/* What differs between the releases of PyTorch's CUDA allocator. */
#ifndef ALLOCRIG_TORCH_RELEASES_H
#define ALLOCRIG_TORCH_RELEASES_H

#include <stdbool.h>

/* A minor release as a number. 0 is none. */
#define TORCH_RELEASE(major, minor) (100U * (major) + (minor))
#define TORCH_OLDEST TORCH_RELEASE(2, 1)
#define TORCH_NEWEST TORCH_RELEASE(2, 16)

/* The first option of `torch` and of `mps` names a release. It is no setting of PyTorch's. */
enum { TORCH_RELEASE_OPTION };

/* Which of several free blocks of one size serves a request. */
typedef enum {
    TORCH_LOWEST_ADDRESS,
    /* A split makes a new block for the request, and the rest keeps the old one's age. A merge has
     * the age of the block that was freed. */
    TORCH_OLDEST_BLOCK,
    TORCH_OLDEST_SEGMENT, /* ... and in it the lowest address. */
} torch_ties;

/* What older releases do otherwise than the newest. */
enum {
    /* In roundup_power2_divisions, 1 turns even the rounding to 512 bytes off, and 0 is refused. */
    TORCH_ONE_DIVISION_IS_RAW = 1 << 0,
    /* Private pools take whole segments even under expandable_segments. */
    TORCH_POOLS_DO_NOT_EXPAND = 1 << 1,
    /* In a list of roundup_power2_divisions, `>` covers the key before it too. */
    TORCH_ABOVE_IS_INCLUSIVE = 1 << 2,
    /* max_split_size_mb and max_non_split_rounding_mb must be above a large segment. */
    TORCH_SIZES_EXCEED_SEGMENT = 1 << 3,
    /* A memory fraction of 1 is a cap all the same, and so turns collection on. */
    TORCH_WHOLE_DEVICE_IS_CAP = 1 << 5,
    /* Any request to a private pool counts as made under graph capture: it completes no frees, and
     * is not tried again after a flush. */
    TORCH_POOLS_ARE_CAPTURES = 1 << 4,
};

typedef struct {
    torch_ties ties;
    unsigned quirks;
} torch_rules;

/* A release before the oldest or after the newest gets the rules of the nearest. */
torch_rules torch_rules_of(unsigned release);

/* Returns the first release that has an option, or 0 if none has. */
unsigned torch_option_since(const char *name);

/* Reads "2.4", "v2.4.1" or "2.4.1+cu121". Returns 0 if the text is no such thing. */
unsigned torch_release_parse(const char *text);

typedef struct {
    char text[24];
} torch_release_text;

torch_release_text torch_release_name(unsigned release);

#endif
