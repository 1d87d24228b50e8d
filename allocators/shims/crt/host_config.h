/* CUDA's runtime headers include this file of the compiler's, which their wheels lack. */
#include "host_defines.h"
