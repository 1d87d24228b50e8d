/* The plain data of a pickle or of JSON, held compactly: every object is a 32-bit reference, and
 * equal strings and equal containers are stored once. */
#ifndef ALLOCRIG_SNAPSHOT_OBJECTS_H
#define ALLOCRIG_SNAPSHOT_OBJECTS_H

#include "base/error.h"
#include "base/interner.h"

enum { RIG_MAX_NESTING = 64, RIG_MAX_KEYS = 64, RIG_REF_INDEX_BITS = 28 };
#define RIG_REF_INDEX_LIMIT (UINT32_C(1) << RIG_REF_INDEX_BITS)

/* A tag, then an index into the table that the tag names. The top bit is never set. */
typedef uint32_t rig_ref;

typedef enum {
    RIG_TAG_CONSTANT,
    RIG_TAG_TEXT,
    RIG_TAG_SMALL, /* The index is the number. */
    RIG_TAG_BOXED,
    RIG_TAG_LIST,   /* Or a tuple, or a set. */
    RIG_TAG_DICT,   /* Keys and values in turn. */
    RIG_TAG_GROWN,  /* A list or dict that was filled in several steps. */
    RIG_TAG_RECORD, /* A dict that the reader keeps in a form of its own. */
} rig_tag;

#define RIG_REF(tag, index) ((rig_ref)(tag) << RIG_REF_INDEX_BITS | (rig_ref)(index))
#define RIG_EMPTY_LIST RIG_REF(RIG_TAG_LIST, 0)
#define RIG_EMPTY_DICT RIG_REF(RIG_TAG_DICT, 0)

enum {
    RIG_MISSING, /* What a key that is not there maps to. */
    RIG_NONE,
    RIG_FALSE,
    RIG_TRUE,
    RIG_HUGE, /* An integer that does not fit in 64 bits. */
    /* The kinds of a number that a rig_object holds in `bits`. */
    RIG_UNSIGNED,
    RIG_NEGATIVE,
    RIG_REAL,
};

/* An object with its number unpacked, if it is one. */
typedef struct {
    uint64_t bits;
    rig_ref ref;
    uint32_t memo; /* For the unpickler. */
} rig_object;

typedef struct {
    RIG_ARRAY(rig_ref) items;
    rig_tag tag;
    uint8_t depth;
} rig_grown;

/* Lets the reader keep the dicts that there are millions of in a form of its own. It is offered the
 * first keys and values of each dict, and any later ones of a dict that it took. To take one, it
 * sets `dict` to a RIG_TAG_RECORD. */
typedef bool rig_digest(void *context, const rig_object *items, size_t count, rig_ref *dict,
                        GError **error);

typedef struct {
    rig_digest *digest;
    void *context;
    uint64_t other_bytes; /* What grown containers hold, and what the digest says that it does. */
    rig_interner texts, containers;
    RIG_ARRAY(uint8_t) depths; /* By container. */
    RIG_ARRAY(rig_object) boxes;
    RIG_ARRAY(rig_grown) grown;
    RIG_ARRAY(rig_ref) scratch;
} rig_objects;

/* The `words` become the first texts, so that their references are known when compiling. */
bool rig_objects_init(rig_objects *objects, const char *const *words, size_t count, GError **error);
void rig_objects_clear(rig_objects *objects);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(rig_objects, rig_objects_clear)

/* Returns about how much memory it all takes. */
uint64_t rig_objects_bytes(const rig_objects *objects);

bool rig_objects_add_text(rig_objects *objects, const void *bytes, size_t length, rig_ref *ref,
                          GError **error);
/* Returns a reference that stands for the object on its own. */
bool rig_objects_box(rig_objects *objects, const rig_object *object, rig_ref *ref, GError **error);
bool rig_objects_append(rig_objects *objects, rig_ref *container, const rig_object *items,
                        size_t count, GError **error);

static inline rig_tag rig_ref_tag(rig_ref ref) {
    return (rig_tag)(ref >> RIG_REF_INDEX_BITS);
}

static inline uint32_t rig_ref_index(rig_ref ref) {
    return ref & (RIG_REF_INDEX_LIMIT - 1);
}

/* Adds items to a list or dict, which gets a new reference. rig_objects_append does so without
 * offering a dict to the digest. */
static inline bool rig_objects_extend(rig_objects *objects, rig_ref *container,
                                      const rig_object *items, size_t count, GError **error) {
    if ((*container == RIG_EMPTY_DICT || rig_ref_tag(*container) == RIG_TAG_RECORD) &&
        !objects->digest(objects->context, items, count, container, error))
        return false;
    return rig_ref_tag(*container) == RIG_TAG_RECORD ||
           rig_objects_append(objects, container, items, count, error);
}

/* The tag, with RIG_TAG_GROWN resolved to list or dict. */
static inline rig_tag rig_objects_type(const rig_objects *objects, rig_ref ref) {
    rig_tag tag = rig_ref_tag(ref);
    return tag == RIG_TAG_GROWN ? objects->grown.items[rig_ref_index(ref)].tag : tag;
}

rig_object rig_objects_unbox(const rig_objects *objects, rig_ref ref);
/* Returns NULL if it is not text. */
const char *rig_objects_text(const rig_objects *objects, rig_ref ref);
/* Returns a container's items. Anything that is not of type `tag` has none. */
const rig_ref *rig_objects_items(const rig_objects *objects, rig_ref ref, rig_tag tag,
                                 size_t *count);
/* Returns RIG_MISSING if it is not a dict, or lacks the key. Only the first RIG_MAX_KEYS keys
 * count, as one dict can be listed, and searched, any number of times. */
rig_ref rig_objects_get(const rig_objects *objects, rig_ref dict, rig_ref key);

#endif
