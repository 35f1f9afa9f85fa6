/* The kernels for any CPU. */
#ifndef KEEL_SPINE_KERNELS_SCALAR_H
#define KEEL_SPINE_KERNELS_SCALAR_H

#include "spine/kernels/kernels.h"

extern const struct kernels kernels_scalar;

#endif
