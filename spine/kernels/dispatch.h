/* Choosing kernels at run time. */
#ifndef KEEL_SPINE_KERNELS_DISPATCH_H
#define KEEL_SPINE_KERNELS_DISPATCH_H

#include "spine/kernels/scalar.h"

/* The fastest set that this CPU runs. */
const struct kernels *kernels_best(void);

#endif
