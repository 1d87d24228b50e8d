#ifndef ALLOCRIG_TESTS_VIRTUAL_GPU_H
#define ALLOCRIG_TESTS_VIRTUAL_GPU_H

/* Loads the virtual GPU at its strictest, so that the cuda target finds it as the driver. */
void load_virtual_gpu(void);

#endif
