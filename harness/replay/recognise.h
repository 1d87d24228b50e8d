/* Works out what a trace's settings and addresses reveal of the PyTorch that made it. */
#ifndef ALLOCRIG_REPLAY_RECOGNISE_H
#define ALLOCRIG_REPLAY_RECOGNISE_H

#include "trace/trace.h"

/* Narrows the recording's `torch`, and fills in its `elders` for the release that replays of it
 * will follow. A trace that the model cannot follow stays as it is. */
void rig_recognise_release(rig_trace *trace);

#endif
