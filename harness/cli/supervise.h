/* A plugin's code runs as it loads, and again wherever a command looks inside it. So from its first
 * plugin on, a command goes on in a child process, and this one reports how that ends. */
#ifndef ALLOCRIG_CLI_SUPERVISE_H
#define ALLOCRIG_CLI_SUPERVISE_H

#include "base/error.h"

/* Call it once the options are parsed. It applies --timeout. */
bool rig_supervise_plugins(GError **error);

#endif
