/* The ages of a recording's start, and the ties that turn on them. */
#include "state.h"

#include <stdlib.h>

/* Lists the first chunk of each elder, if `elders` is not NULL. Returns how many there are. */
static size_t list_elders(const rig_allocator *torch, rig_chunk **elders) {
    size_t count = 0;
    if (torch->settings.rules.ties == TORCH_LOWEST_ADDRESS)
        return 0;
    for (const rig_segment *segment = torch->heap.oldest; segment; segment = segment->newer) {
        for (rig_chunk *chunk = segment->first; chunk;
             chunk = torch->ranks_blocks ? chunk->next : NULL) {
            if (elders)
                elders[count] = chunk;
            count++;
        }
    }
    return count;
}

size_t torch_count_elders(const rig_allocator *torch) {
    return list_elders(torch, NULL);
}

static void make_youngest(rig_allocator *torch, rig_chunk *elder) {
    if (torch->ranks_blocks) {
        torch_set_rank(torch, elder, torch->next_rank++);
        return;
    }
    for (rig_chunk *chunk = elder; chunk; chunk = chunk->next) {
        torch_set_rank(torch, chunk, torch->next_rank);
        torch->next_rank += chunk->bytes;
    }
}

bool torch_order_elders(rig_allocator *torch, const uint32_t *order, const torch_guide *guide) {
    size_t count = torch_count_elders(torch);
    if (count == 0)
        return true;
    rig_chunk **elders = calloc(count, sizeof(rig_chunk *));
    torch->elders = calloc(count, sizeof *torch->elders);
    bool enough = elders && torch->elders;
    if (enough) {
        list_elders(torch, elders);
        for (size_t i = 0; i < count; i++) {
            uint32_t number = order ? order[i] : (uint32_t)(count - 1 - i);
            torch->elders[i] = (torch_elder){torch->next_rank, number};
            make_youngest(torch, elders[number]);
        }
        torch->elder_count = count;
        torch->elder_ranks_end = torch->next_rank;
        torch->guide = guide;
        torch->path = guide ? TORCH_GENERAL : torch->path;
    }
    free((void *)elders);
    return enough;
}

static uint32_t elder_of(const rig_allocator *torch, const rig_chunk *chunk) {
    size_t low = 0;
    for (size_t high = torch->elder_count; high - low > 1;) {
        size_t middle = low + (high - low) / 2;
        *(torch->elders[middle].first_rank <= rig_chunk_rank(chunk) ? &low : &high) = middle;
    }
    return torch->elders[low].number;
}

static bool can_grow(const rig_chunk *chunk) {
    return rig_chunk_is(chunk->next, RIG_CHUNK_UNMAPPED);
}

/* Says whether nothing but the ages of elders stands between two free chunks of a pool. */
static bool is_rival(const rig_allocator *torch, const rig_chunk *chunk, const rig_chunk *chosen) {
    return chunk && chunk->bytes == chosen->bytes && rig_chunk_rank(chunk) < torch->elder_ranks_end;
}

static rig_chunk *find_free_at(rig_allocator *torch, uint64_t address) {
    const rig_segment *segment = rig_heap_segment_at(&torch->heap, address);
    rig_chunk *chunk = segment ? segment->first : NULL;
    while (chunk && chunk->address < address)
        chunk = chunk->next;
    return rig_chunk_is(chunk, RIG_CHUNK_FREE) && chunk->address == address ? chunk : NULL;
}

rig_chunk *torch_ask_guide(rig_allocator *torch, rig_chunk *chosen) {
    const torch_guide *guide = torch->guide;
    const rig_best_fit *index = &chosen->pool->index;
    if (!is_rival(torch, chosen, chosen) ||
        !is_rival(torch, rig_best_fit_after(index, chosen), chosen))
        return chosen;
    /* The index of segments takes records, and the caller counts on one for its split. */
    if (!rig_heap_segment_at(&torch->heap, chosen->address) || !rig_heap_can_split(&torch->heap))
        return chosen;
    uint64_t address = guide->recorded_address(guide->context);
    rig_chunk *winner = address == chosen->address ? chosen : find_free_at(torch, address);
    if (!is_rival(torch, winner, chosen) || winner->pool != chosen->pool ||
        (winner != chosen && can_grow(winner)))
        return chosen;

    /* Within one segment the address decides, so the winner must be the first of its own. */
    uint32_t elder = elder_of(torch, winner);
    uint64_t first_rank = rig_chunk_rank(torch->ranks_blocks ? winner : winner->segment->first);
    if (winner != chosen && rig_best_fit_from(index, winner->bytes, first_rank) != winner)
        return chosen;
    for (const rig_chunk *loser = chosen; is_rival(torch, loser, chosen);
         loser = rig_best_fit_after(index, loser)) {
        bool by_age = elder_of(torch, loser) != elder && !can_grow(loser) && !can_grow(winner);
        if (by_age && !guide->is_older(guide->context, elder, elder_of(torch, loser)))
            break;
    }
    return winner;
}
