/* Who has called into the virtual GPU. */
#ifndef ALLOCRIG_VGPU_CALLERS_H
#define ALLOCRIG_VGPU_CALLERS_H

#include <stddef.h>

/* Neither text has a character that CSV or the notes would have to quote. */
typedef struct {
    char file[96];      /* The program or library, without folders. */
    char function[256]; /* Its exported name, or else an offset that addr2line takes. */
} vgpu_caller;

/* Fills in the frames outside this library, innermost first, and returns how many there are. */
size_t vgpu_callers(vgpu_caller *callers, size_t room);

#endif
