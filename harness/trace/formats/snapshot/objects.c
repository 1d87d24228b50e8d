#include "trace/formats/snapshot/objects.h"

static bool make_ref(rig_tag tag, size_t index, rig_ref *ref, GError **error) {
    if (index == RIG_ABSENT)
        return rig_no_memory(error);
    *ref = RIG_REF(tag, index);
    return index < RIG_REF_INDEX_LIMIT ||
           rig_bad_input(error, "it holds more than %u objects", RIG_REF_INDEX_LIMIT);
}

bool rig_objects_init(rig_objects *objects, const char *const *words, size_t count,
                      GError **error) {
    *objects = (rig_objects){0};
    if (rig_intern(&objects->containers, NULL, 0) == RIG_ABSENT ||
        !rig_array_push(&objects->depths, 1))
        return rig_no_memory(error);
    rig_ref ref = RIG_MISSING;
    for (size_t i = 0; i < count; i++) {
        if (!rig_objects_add_text(objects, words[i], strlen(words[i]), &ref, error))
            return false;
    }
    return true;
}

void rig_objects_clear(rig_objects *objects) {
    rig_interner_clear(&objects->texts);
    rig_interner_clear(&objects->containers);
    for (size_t i = 0; i < objects->grown.count; i++)
        rig_array_clear(&objects->grown.items[i].items);
    rig_array_clear(&objects->depths);
    rig_array_clear(&objects->boxes);
    rig_array_clear(&objects->grown);
    rig_array_clear(&objects->scratch);
}

static uint64_t interner_bytes(const rig_interner *interner) {
    return rig_array_bytes(&interner->bytes) + rig_array_bytes(&interner->runs) +
           interner->by_hash.capacity * sizeof(rig_map_cell);
}

uint64_t rig_objects_bytes(const rig_objects *objects) {
    return interner_bytes(&objects->texts) + interner_bytes(&objects->containers) +
           rig_array_bytes(&objects->boxes) + rig_array_bytes(&objects->grown) +
           objects->other_bytes;
}

bool rig_objects_add_text(rig_objects *objects, const void *bytes, size_t length, rig_ref *ref,
                          GError **error) {
    return make_ref(RIG_TAG_TEXT, rig_intern(&objects->texts, bytes, length), ref, error);
}

static bool is_number(rig_ref ref) {
    return ref >= RIG_UNSIGNED && ref <= RIG_REAL;
}

bool rig_objects_box(rig_objects *objects, const rig_object *object, rig_ref *ref, GError **error) {
    *ref = object->ref;
    if (!is_number(object->ref))
        return true;
    if (object->ref == RIG_UNSIGNED && object->bits < RIG_REF_INDEX_LIMIT)
        return make_ref(RIG_TAG_SMALL, object->bits, ref, error);
    return make_ref(RIG_TAG_BOXED, objects->boxes.count, ref, error) &&
           (rig_array_push(&objects->boxes, *object) || rig_no_memory(error));
}

static bool box_all(rig_objects *objects, const rig_object *items, size_t count, rig_ref *refs,
                    GError **error) {
    for (size_t i = 0; i < count; i++) {
        refs[i] = items[i].ref;
        if (G_UNLIKELY(is_number(refs[i])) && !rig_objects_box(objects, &items[i], &refs[i], error))
            return false;
    }
    return true;
}

/* Raises `depth` to that of a container of these items. */
static bool deepen(const rig_objects *objects, const rig_ref *items, size_t count, uint8_t *depth,
                   GError **error) {
    for (size_t i = 0; i < count; i++) {
        rig_tag tag = rig_ref_tag(items[i]);
        uint8_t inner = tag == RIG_TAG_RECORD;
        if (tag == RIG_TAG_LIST || tag == RIG_TAG_DICT)
            inner = objects->depths.items[rig_ref_index(items[i])];
        else if (tag == RIG_TAG_GROWN)
            inner = objects->grown.items[rig_ref_index(items[i])].depth;
        if (inner >= *depth)
            *depth = (uint8_t)(inner + 1);
    }
    return *depth <= RIG_MAX_NESTING ||
           rig_bad_input(error, "it is nested more than %d levels deep", RIG_MAX_NESTING);
}

static bool fill_empty(rig_objects *objects, rig_ref *container, const rig_object *items,
                       size_t count, GError **error) {
    if (!rig_array_reserve(&objects->scratch, count))
        return rig_no_memory(error);
    rig_ref *refs = objects->scratch.items;
    if (!box_all(objects, items, count, refs, error) ||
        !make_ref(rig_ref_tag(*container),
                  rig_intern(&objects->containers, refs, count * sizeof *refs), container, error))
        return false;
    uint8_t depth = 1;
    return rig_ref_index(*container) < objects->depths.count ||
           (deepen(objects, refs, count, &depth, error) &&
            (rig_array_push(&objects->depths, depth) || rig_no_memory(error)));
}

/* Gives a container that may be shared with equal ones a copy of its own. */
static bool make_private(rig_objects *objects, rig_ref *container, GError **error) {
    rig_grown own = {.tag = rig_ref_tag(*container),
                     .depth = objects->depths.items[rig_ref_index(*container)]};
    size_t count = 0;
    const rig_ref *items = rig_objects_items(objects, *container, own.tag, &count);
    if (!make_ref(RIG_TAG_GROWN, objects->grown.count, container, error))
        return false;
    if (!rig_array_reserve(&objects->grown, 1) || !rig_array_pad(&own.items, count))
        return rig_no_memory(error);
    for (size_t i = 0; i < count; i++)
        own.items.items[i] = items[i];
    objects->grown.items[objects->grown.count++] = own;
    objects->other_bytes += own.items.capacity * sizeof *items;
    return true;
}

bool rig_objects_append(rig_objects *objects, rig_ref *container, const rig_object *items,
                        size_t count, GError **error) {
    if (*container == RIG_EMPTY_LIST || *container == RIG_EMPTY_DICT)
        return fill_empty(objects, container, items, count, error);
    if (rig_ref_tag(*container) != RIG_TAG_GROWN && !make_private(objects, container, error))
        return false;
    rig_grown *grown = &objects->grown.items[rig_ref_index(*container)];
    if (!rig_array_reserve(&grown->items, count))
        return rig_no_memory(error);
    rig_ref *added = grown->items.items + grown->items.count;
    grown->items.count += count;
    objects->other_bytes += count * sizeof *added;
    return box_all(objects, items, count, added, error) &&
           deepen(objects, added, count, &grown->depth, error);
}

rig_object rig_objects_unbox(const rig_objects *objects, rig_ref ref) {
    if (rig_ref_tag(ref) == RIG_TAG_SMALL)
        return (rig_object){.bits = rig_ref_index(ref), .ref = RIG_UNSIGNED};
    return rig_ref_tag(ref) == RIG_TAG_BOXED ? objects->boxes.items[rig_ref_index(ref)]
                                             : (rig_object){.ref = ref};
}

const char *rig_objects_text(const rig_objects *objects, rig_ref ref) {
    return rig_ref_tag(ref) == RIG_TAG_TEXT ? rig_interned(&objects->texts, rig_ref_index(ref))
                                            : NULL;
}

const rig_ref *rig_objects_items(const rig_objects *objects, rig_ref ref, rig_tag tag,
                                 size_t *count) {
    uint32_t index = rig_objects_type(objects, ref) == tag ? rig_ref_index(ref) : 0;
    if (rig_ref_tag(ref) == RIG_TAG_GROWN && rig_objects_type(objects, ref) == tag) {
        *count = objects->grown.items[index].items.count;
        return objects->grown.items[index].items.items;
    }
    *count = rig_interned_length(&objects->containers, index) / sizeof(rig_ref);
    return rig_interned(&objects->containers, index);
}

rig_ref rig_objects_get(const rig_objects *objects, rig_ref dict, rig_ref key) {
    size_t count = 0;
    const rig_ref *items = rig_objects_items(objects, dict, RIG_TAG_DICT, &count);
    count = MIN(count, (size_t)2 * RIG_MAX_KEYS);
    /* As in Python, the last of two equal keys wins. */
    for (; count >= 2; count -= 2) {
        if (items[count - 2] == key)
            return items[count - 1];
    }
    return RIG_MISSING;
}
