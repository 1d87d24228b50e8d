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

typedef struct {
    unsigned since; /* They hold until the next row's. */
    torch_ties ties;
    /* In a list of roundup_power2_divisions, `>` covers the key before it too. */
    bool above_is_inclusive;
    /* max_split_size_mb and max_non_split_rounding_mb may be as low as a large segment. */
    bool allows_segment_size;
} torch_rules;

/* A release before the oldest or after the newest gets the rules of the nearest. */
const torch_rules *torch_rules_of(unsigned release);

/* Returns the first release that has an option, or 0 if none has. */
unsigned torch_option_since(const char *name);

/* Reads "2.4", "v2.4.1" or "2.4.1+cu121". Returns 0 if the text is no such thing. */
unsigned torch_release_parse(const char *text);

typedef struct {
    char text[24];
} torch_release_text;

torch_release_text torch_release_name(unsigned release);

#endif
