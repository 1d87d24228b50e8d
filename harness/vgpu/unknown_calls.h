/* Makes each call that the virtual GPU lacks an error that names it.
 *
 * NVIDIA's libraries still load, as the program links them, and the loader would bind whatever we
 * lack to them. They would then crash on our handles, or do nothing and report success. */
#ifndef ALLOCRIG_VGPU_UNKNOWN_CALLS_H
#define ALLOCRIG_VGPU_UNKNOWN_CALLS_H

/* Binds such calls anew, in all that has been loaded since the last time. It takes the loader's
 * lock, so call it outside an entry point. */
void vgpu_trap_unknown_calls(void);

/* Returns a function of one of NVIDIA's libraries, or NULL if that is not loaded. */
void *vgpu_real_function(const char *library, const char *name);

#endif
