/* Plays each thread of a trace on a thread of its own, so that a block is freed by the thread that
 * freed it in the recording.
 *
 * Threads run freely within a round of events, except that a free waits for its allocation. A late
 * free reaches the allocator at its completion. Steps, failed requests and memory outside the
 * allocator are passed over. An allocator without RIG_THREAD_SAFE is called under a lock. */
#ifndef ALLOCRIG_REPLAY_CREW_H
#define ALLOCRIG_REPLAY_CREW_H

#include "replay/replay.h"

/* Threads of a trace beyond this many share those before them. */
enum { RIG_MAX_CREW = 256 };

typedef struct rig_crew rig_crew;

/* Says whether results come from a crew: the trace has threads and nothing that a crew passes over,
 * the target is real, and the allocator is thread-safe. */
bool rig_job_is_threaded(const rig_job *job);

/* Takes over a replay that stands at its first event, and must outlive the crew. */
rig_crew *rig_crew_new(rig_replay *replay, GError **error);
/* Frees the live blocks too. */
void rig_crew_free(rig_crew *crew);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(rig_crew, rig_crew_free)

/* Plays to the end without keeping the books. Returns false if it stopped short, and then
 * rig_replay_outcome says why. */
bool rig_crew_race(rig_crew *crew);
/* The number of the first event that has not been played. */
size_t rig_crew_position(const rig_crew *crew);
/* Frees every live block and goes back to the first event. */
void rig_crew_rewind(rig_crew *crew);

/* Plays a fresh replay to its end in short rounds, keeping the books in the trace's order. */
bool rig_crew_measure(rig_replay *replay, rig_outcome *outcome, GError **error);

#endif
