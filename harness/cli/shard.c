#include "cli/shard.h"

#include "cli/shared.h"

enum { MAX_SHARDS = 1000000 };

static char *shard_argument;

const GOptionEntry rig_shard_options[] = {
    RIG_VALUE_OPTION("shard", 0, &shard_argument, "I/N", "Do only part I of N, counting from 1"),
    {0},
};

bool rig_shard_select(size_t count, cJSON *document, rig_shard_part *part, GError **error) {
    *part = (rig_shard_part){0, count};
    if (!shard_argument)
        return true;
    g_auto(GStrv) numbers = g_strsplit(shard_argument, "/", 2);
    uint64_t index = 0;
    uint64_t shards = 0;
    if (g_strv_length(numbers) != 2 ||
        !g_ascii_string_to_unsigned(numbers[1], 10, 1, MAX_SHARDS, &shards, NULL) ||
        !g_ascii_string_to_unsigned(numbers[0], 10, 1, shards, &index, NULL))
        return rig_bad_input(error, "--shard: '%s' is not I/N with I from 1 to N, such as 1/4",
                             shard_argument);
    part->first = rig_round_up((index - 1) * count, shards) / shards;
    part->end = rig_round_up(index * count, shards) / shards;
    cJSON *shard = cJSON_AddObjectToObject(cJSON_GetObjectItem(document, "context"), "shard");
    rig_json_add_count(shard, "index", index);
    rig_json_add_count(shard, "count", shards);
    return true;
}

const char **rig_shard_operands(const char *const *operands, cJSON *document, GError **error) {
    rig_shard_part part;
    if (!rig_shard_select(g_strv_length((char **)operands), document, &part, error))
        return NULL;
    const char **chosen = g_new0(const char *, part.end - part.first + 1);
    for (size_t i = part.first; i < part.end; i++)
        chosen[i - part.first] = operands[i];
    return chosen;
}
