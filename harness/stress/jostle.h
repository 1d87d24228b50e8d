/* Stops threads for a moment at whatever instruction they have reached, thousands of times a
 * second. Races then show even on one core, where each thread would otherwise finish before the
 * next began. It changes signal handling, so it needs a guard (guard.h). */
#ifndef ALLOCRIG_STRESS_JOSTLE_H
#define ALLOCRIG_STRESS_JOSTLE_H

#include <time.h>

/* Jostles the threads that exist already, other than the caller. */
timer_t rig_jostle_start(void);
void rig_jostle_stop(timer_t timer);

#endif
