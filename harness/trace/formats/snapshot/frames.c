/* Lists of frame dicts, made into stacks. Each distinct list and dict is converted once. */
#include "trace/formats/snapshot/reader.h"

enum { MAX_NAME_BYTES = 16 << 10 };

static char *text_field(const rig_objects *objects, rig_ref dict, rig_ref key) {
    const char *text = rig_objects_text(objects, rig_objects_get(objects, dict, key));
    /* Any number of frames can share one text, and each has its own checked and hashed. */
    return text ? g_strndup(text, strnlen(text, MAX_NAME_BYTES)) : g_strdup("??");
}

/* Returns RIG_ABSENT if there is no memory. */
static uint32_t frame_of(snapshot_reader *reader, rig_ref dict) {
    uint32_t number = rig_map_get(&reader->frames_by_dict, dict);
    if (number != RIG_ABSENT)
        return number;
    const rig_objects *objects = &reader->objects;
    rig_object line = rig_objects_unbox(objects, rig_objects_get(objects, dict, WORD(line)));
    g_autofree char *file = text_field(objects, dict, WORD(filename));
    g_autofree char *function = text_field(objects, dict, WORD(name));
    rig_frame frame = {file, function,
                       line.ref == RIG_UNSIGNED && line.bits <= UINT32_MAX ? (uint32_t)line.bits
                                                                           : 0};
    number = rig_stacks_add_frame(reader->stacks, &frame);
    return number != RIG_ABSENT && rig_map_put(&reader->frames_by_dict, dict, number) ? number
                                                                                      : RIG_ABSENT;
}

bool snapshot_stack(snapshot_reader *reader, rig_ref frames, uint32_t *stack, GError **error) {
    *stack = rig_map_get(&reader->stacks_by_list, frames);
    if (G_LIKELY(*stack != RIG_ABSENT))
        return true;
    const rig_objects *objects = &reader->objects;
    if (frames != RIG_MISSING && frames != RIG_NONE &&
        rig_objects_type(objects, frames) != RIG_TAG_LIST)
        return rig_bad_input(error, "'frames' is not a list");
    size_t depth = 0;
    const rig_ref *dicts = rig_objects_items(objects, frames, RIG_TAG_LIST, &depth);
    g_autofree uint32_t *numbers = g_try_new(uint32_t, depth + 1);
    for (size_t i = 0; numbers && i < depth; i++) {
        if (rig_objects_type(objects, dicts[i]) != RIG_TAG_DICT)
            return rig_bad_input(error, "a frame is not a dict");
        numbers[i] = frame_of(reader, dicts[i]);
        if (numbers[i] == RIG_ABSENT)
            return rig_no_memory(error);
    }
    *stack = numbers ? rig_stacks_add(reader->stacks, numbers, depth) : RIG_ABSENT;
    return (*stack != RIG_ABSENT && rig_map_put(&reader->stacks_by_list, frames, *stack)) ||
           rig_no_memory(error);
}
