/* Finds the files that come with the program, in a build folder or wherever it was installed. */
#ifndef ALLOCRIG_BASE_INSTALL_H
#define ALLOCRIG_BASE_INSTALL_H

/* Returns the path of PREFIX/share/allocrig/NAME. */
char *rig_data_path(const char *name);
/* Returns the path of PREFIX/lib/allocrig/NAME. */
char *rig_library_path(const char *name);

#endif
