/* What `sim` shares with the CUDA calls that run on it. */
#ifndef ALLOCRIG_TARGET_SIM_H
#define ALLOCRIG_TARGET_SIM_H

/* A stream's native handle is its number times this, so that it is aligned like a pointer. */
enum { RIG_SIM_STREAM_STEP = 16 };

#endif
