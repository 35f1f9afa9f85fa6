/* The kernels for x86-64 with AVX2. */
#ifndef KEEL_SPINE_KERNELS_AVX2_H
#define KEEL_SPINE_KERNELS_AVX2_H

#include "spine/kernels/kernels.h"

extern const struct kernels kernels_avx2;

#endif
