/* Options declared as data. The harness parses `NAME,key:value,...` against a table of these, and
 * builds its help text and its "did you mean" hints from the same table. */
#ifndef ALLOCRIG_OPTION_H
#define ALLOCRIG_OPTION_H

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    RIG_OPTION_FLAG,  /* true or false, in any letter case */
    RIG_OPTION_COUNT, /* a whole number */
    RIG_OPTION_BYTES, /* a size such as 512 or 24GiB */
    RIG_OPTION_RATIO, /* a decimal number */
    RIG_OPTION_TEXT,  /* anything; commas only inside [brackets] */
} rig_option_type;

/* A table of options ends with a row whose name is NULL. */
typedef struct {
    const char *name;
    rig_option_type type;
    const char *fallback; /* The default, as a user would type it. NULL leaves the value zero. */
    const char *help;
    double minimum, maximum;    /* For numbers. Unchecked when both are 0. */
    const char *const *choices; /* For text: the values allowed, ending with NULL. */
    bool inert;                 /* Accepted, but without effect on any result. */
} rig_option;

/* The value of the option with the same index. Only the field of its type is set. */
typedef struct {
    bool given;
    bool flag;
    uint64_t number; /* RIG_OPTION_COUNT and RIG_OPTION_BYTES */
    double ratio;
    const char *text; /* Outlives whatever it configures. */
    unsigned choice;  /* The index of `text` among the option's choices. */
} rig_value;

#endif
