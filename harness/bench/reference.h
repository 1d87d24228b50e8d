/* A fixed piece of work, timed beside the real work to show how fast the machine is just then. */
#ifndef ALLOCRIG_BENCH_REFERENCE_H
#define ALLOCRIG_BENCH_REFERENCE_H

/* Runs it for a few microseconds, and returns the nanoseconds that one step took. */
double rig_time_reference(void);

#endif
